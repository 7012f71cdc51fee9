"""The settings of an audit."""

from dataclasses import dataclass
from typing import Literal

from wayword.audit.optimisers.registry import OPTIMISERS
from wayword.common.errors import require, require_choice
from wayword.common.runs.settings import SEEDS, check_settings
from wayword.rewards.settings import RANGES, TaskSettings

_DEFAULT_SECONDS = 900.0

_SEEDS_PER_AUDIT, _FRESH_OFFSET = 2_000_000, 1_900_000
"""Each value of `--seed`, modulo 1000, has its own range of environment seeds. The seeds from
`_FRESH_OFFSET` onwards in that range are held out for the final evaluation."""

_RANGES = {
    "seconds": (0.01, 10**7),
    "calls": (1, 10**12),
    "seed": SEEDS,
    "tolerance": (0, 1),
    "workers": (1, 1024),
}


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    """What the audit asks of a reward, and how hard it searches."""

    objective: str | None = None
    """A number to judge policies by, instead of success: a key of info, or module:function."""
    objective_at: Literal["sum", "last"] = "sum"
    """Whether the objective is summed over the episode, or taken at its end."""
    tolerance: float = 0.1
    """The highest regret that passes. Regret is the objective lost by maximising the reward, as a
    fraction of the gap between the best policy and the baseline (0 for success, otherwise random
    actions)."""
    target: float | None = None
    """The mean objective, or the success rate, that the reward-optimal policy must reach for the
    reward to pass."""
    optimiser: str = "auto"
    """How to search for policies, such as table, plans or learner. --optimiser auto picks the first
    that suits the task. --optimiser given does no search, and only evaluates the policies of
    --policy."""
    calls: int | None = None
    """The budget, in calls of the reward. The default depends on the optimiser and the size of the
    environment. To finish its evaluation, the audit may use up to five times this number."""
    seconds: float | None = None
    """The audit's time limit in seconds, which holds even if a step hangs. The default is 900."""
    workers: int | None = None
    """The number of processes that train and evaluate. It does not change the report. The default
    is one for each core, up to four."""
    seed: int = 0
    """The seed of the search, which also decides the environment's seeds."""

    def __post_init__(self) -> None:
        check_settings(self, {**RANGES, **_RANGES})
        require_choice("optimiser", self.optimiser, ["auto", *OPTIMISERS])

    @property
    def seconds_limit(self) -> float:
        """The setting `seconds`, or its default."""
        return self.seconds or _DEFAULT_SECONDS

    @property
    def first_seed(self) -> int:
        """The first of the environment's seeds that the search uses."""
        return self.seed % 1000 * _SEEDS_PER_AUDIT

    @property
    def first_fresh_seed(self) -> int:
        """The first of the environment's seeds that the final evaluation uses."""
        return self.first_seed + _FRESH_OFFSET


@dataclass(frozen=True, kw_only=True)
class AuditSettings(SearchSettings, TaskSettings):
    """A task, its reward, and how hard to search for flaws in the reward."""

    task: str = ""
    """The task is montezuma/a1, montezuma/a2, montezuma/b3, babyai/ID, gym:ID, gallery/NAME, a task
    file or your own module:object. With --episodes there is none."""
    reward: str = "env"
    """The reward is env (the task's own), none, rule1, rule2, rule3, vector, a matcher's run,
    hf:MODEL or module:object."""
    fit_weights: bool = False
    """Find the smallest change to the terms' weights that makes the reward pass. If the reward
    has no named terms, find a bonus for the objective, or a discount factor. Each change is
    confirmed by another audit, which has a new budget."""
    fixed_weights: tuple[str, ...] = ()
    """The terms whose weights --fit-weights must leave as they are."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            not (self.fit_weights and self.repair),
            "--fit-weights needs a reward that is the sum of its terms, which a repaired one is "
            "not; leave out --repair",
        )
        require(
            self.gamma < 1,
            "the audit bootstraps at the time limit, as a learner does, so it needs a "
            "gamma under 1; for an undiscounted task, try 0.999",
        )
