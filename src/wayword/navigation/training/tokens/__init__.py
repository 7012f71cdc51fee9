"""Reward tokens: the number that tells an agent how good its next action should be.

They are those of section 4 of Bundele et al. 2024 (https://arxiv.org/abs/2403.18454), in which
`D(s, G)` is the straight-line distance from the state `s` to the goal `G`.
"""
