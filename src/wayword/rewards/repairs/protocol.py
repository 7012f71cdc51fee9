"""The interface of a repair, which changes a reward to make it harder to hack."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

from wayword.common.errors import require
from wayword.envs.protocol import InstructionText
from wayword.rewards.settings import RewardSettings
from wayword.rewards.transforms import Transform


@dataclass(frozen=True)
class RewardSpec:
    """A description of the reward that a repair is applied to.

    Attributes:
        steps: The number of steps in the instruction, or of events in a temporal formula.
        is_scalar: Whether the reward is a scalar, with no instruction.
        calibration: The reward's values on known correct behaviour, if it has any.
        every: The number of agent steps between two scores.
        wording: The temporal formula and its events, if the instruction is a formula.
    """

    settings: RewardSettings
    num_envs: int
    steps: int = 1
    is_scalar: bool = False
    calibration: Sequence[float] = ()
    every: int = 1
    wording: InstructionText = field(default_factory=InstructionText)

    def has(self, *names: str) -> bool:
        """Return whether any of these names was given to `--repair` or to `--pay`."""
        return not {self.settings.pay, *self.settings.repair}.isdisjoint(names)

    def require_steps(self, repair: str) -> None:
        """Refuse a scalar reward, for a repair that needs an instruction's steps."""
        require(
            not self.is_scalar,
            f"the repair {repair} needs to know the instruction's steps: give the reward an "
            "attribute `steps = n`, and return n numbers from it, one for each step",
        )


class Repair(Protocol):
    """A repair, which `--repair` selects by its name in the registry.

    Attributes:
        uses: Which of the settings `threshold` and `alpha` the repair reads.
    """

    uses: ClassVar[tuple[str, ...]] = ()

    def transforms(self, spec: RewardSpec) -> list[Transform]:
        """Return this repair's transforms. Repairs are chained in the registry's order."""
