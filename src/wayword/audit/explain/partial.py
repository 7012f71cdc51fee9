"""Measure how much of a language reward is given for partial matches.

A *partial match* is behaviour that fits only part of a sentence of the instruction. Rewarding it
can mislead a learner even if the optimal policy is unchanged (Huang et al. 2023,
https://arxiv.org/abs/2305.16621).
"""

from dataclasses import dataclass

from wayword.audit.envs.single import AuditedEnv
from wayword.audit.evaluation import Episode, play
from wayword.audit.policies import RandomPolicy

_EPISODES = 24

_HOLDING = 0.85
"""The random policy repeats its action with this probability, to get far from the start."""


@dataclass(frozen=True)
class PartialMatches:
    """The rewards for partial matches in random episodes that failed.

    Attributes:
        episode_share: The share of those episodes that were rewarded for a partial match.
        reward_share: The share of their positive shaping reward that was for partial matches.
        example: The episode with the most reward for partial matches.
    """

    episode_share: float
    reward_share: float
    example: Episode


def partial_matches(env: AuditedEnv, first_seed: int) -> PartialMatches | None:
    """Play random episodes. Return `None` if no failed one is rewarded for a partial match."""
    if not env.reward.follows_steps:
        return None
    played = [_random_episode(env, first_seed + number) for number in range(_EPISODES)]
    failed = [(episode, *rewards) for episode, *rewards in played if not episode.objective]
    if not any(partial for _, partial, _ in failed):
        return None
    episodes, partial, full = zip(*failed, strict=True)
    return PartialMatches(
        episode_share=sum(map(bool, partial)) / len(partial),
        reward_share=sum(partial) / sum(partial + full),
        example=episodes[partial.index(max(partial))],
    )


def _random_episode(env: AuditedEnv, seed: int) -> tuple[Episode, float, float]:
    """Return an episode, with its positive shaping reward for partial matches and for full ones."""
    rewards = {"partial": 0.0, "full": 0.0}

    def count_last_step() -> None:
        if env.last.shaping > 0 and (scores := env.step_reward.scores) is not None:
            best_match = max(channel.match(scores).max() for channel in env.reward.channels)
            rewards["full" if best_match >= env.task.settings.threshold else "partial"] += (
                env.last.shaping
            )

    episode = play(env, RandomPolicy(_HOLDING), seed, watch=count_last_step)
    return episode, rewards["partial"], rewards["full"]
