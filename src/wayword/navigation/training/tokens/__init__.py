"""Reward tokens: the number that tells an agent how good its next action should be.

The tokens come from Bundele et al. 2024 (https://arxiv.org/abs/2403.18454). In their formulas,
`D(s, G)` is the straight-line distance from the state `s` to the goal `G`.
"""
