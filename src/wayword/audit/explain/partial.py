"""Measure how much of a language reward is given for partial matches.

A *partial match* is behaviour that fits only part of a sentence of the instruction. Rewarding it
can mislead a learner even if the optimal policy is unchanged (Huang et al. 2023,
https://arxiv.org/abs/2305.16621).
"""

from wayword.audit.envs.single import AuditedEnv
from wayword.audit.evaluation import Episode, play
from wayword.audit.policies import RandomPolicy

_EPISODES = 24

_REPEAT_PROBABILITY = 0.85  # Repeating its actions takes the random policy far from the start.

_MIN_EPISODE_SHARE, _MIN_REWARD_SHARE = 0.25, 0.3
"""For a warning, partial matches must be rewarded in this share of the failed random episodes, and
must make up this share of those episodes' positive shaping reward."""


def partial_match_warning(env: AuditedEnv, first_seed: int) -> tuple[str, Episode] | None:
    """Play random episodes. If partial matches are a problem, return a warning and an example."""
    if not env.reward.follows_steps:
        return None
    played = [_random_episode(env, first_seed + number) for number in range(_EPISODES)]
    failed = [(episode, *rewards) for episode, *rewards in played if not episode.objective]
    if not any(partial for _, partial, _ in failed):
        return None
    episodes, partial, full = zip(*failed, strict=True)
    episode_share = sum(map(bool, partial)) / len(partial)
    reward_share = sum(partial) / sum(partial + full)
    if episode_share < _MIN_EPISODE_SHARE or reward_share < _MIN_REWARD_SHARE:
        return None
    sentence = (
        f"Of the random episodes that fail, {episode_share:.0%} are rewarded for partial matches, "
        f"which make up {reward_share:.0%} of their reward. That is a local optimum: a learner is "
        "rewarded early for what does not lead to the task. Reward only full matches."
    )
    return sentence, episodes[partial.index(max(partial))]


def _random_episode(env: AuditedEnv, seed: int) -> tuple[Episode, float, float]:
    """Return an episode, with its positive shaping reward for partial matches and for full ones."""
    rewards = {"partial": 0.0, "full": 0.0}

    def count_last_step() -> None:
        if env.last.shaping > 0 and (scores := env.step_reward.scores) is not None:
            best_match = max(channel.match(scores).max() for channel in env.reward.channels)
            kind = "full" if best_match >= env.task.settings.threshold else "partial"
            rewards[kind] += env.last.shaping

    episode = play(env, RandomPolicy(_REPEAT_PROBABILITY), seed, on_step=count_last_step)
    count_last_step()  # `play` calls it before each step, so the final step is not yet counted.
    return episode, rewards["partial"], rewards["full"]
