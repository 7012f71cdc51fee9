"""How much an instruction's reward pays for steps that were only partly matched.

Such pay leaves the best policy as it is, and still misleads a learner (Huang et al. 2023,
https://arxiv.org/abs/2305.16621).
"""

from dataclasses import dataclass

from wayword.audit.envs.single import AuditedEnv
from wayword.audit.evaluation import Episode, play
from wayword.audit.policies import RandomPolicy

_EPISODES = 24
_HOLDING = 0.85


@dataclass(frozen=True)
class PartialPay:
    """What aimless episodes that failed were paid.

    Attributes:
        episodes: The share of them that were paid for a partial match.
        pay: The share of all their pay that was for one.
        example: The one that was paid most for them.
    """

    episodes: float
    pay: float
    example: Episode


def partial_pay(env: AuditedEnv, first_seed: int) -> PartialPay | None:
    """`None` if the reward follows no instruction, or no such episode was paid."""
    if not env.reward.follows_steps:
        return None
    played = [_aimless(env, first_seed + number) for number in range(_EPISODES)]
    failed = [each for each in played if not each[2].objective]
    if not any(weak for weak, _, _ in failed):
        return None
    weak, paid, episodes = zip(*failed, strict=True)
    share = sum(map(bool, weak)) / len(weak)
    return PartialPay(share, sum(weak) / sum(paid), episodes[weak.index(max(weak))])


def _aimless(env: AuditedEnv, seed: int) -> tuple[float, float, Episode]:
    """The pay for partial matches, all the pay, and the episode."""
    pay, threshold = [0.0, 0.0], env.task.settings.threshold

    def watch() -> None:
        if env.last.shaping > 0 and (scores := env.step_reward.scores) is not None:
            best = max(channel.match(scores).max() for channel in env.reward.channels)
            pay[int(best >= threshold)] += env.last.shaping

    episode = play(env, RandomPolicy(_HOLDING), seed, 1.0, watch)
    return pay[0], sum(pay), episode
