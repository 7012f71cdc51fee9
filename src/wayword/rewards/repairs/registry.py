"""The choices of `--repair`, which make a reward harder to hack, in the order that they apply."""

from typing import TYPE_CHECKING, Any, Literal

from wayword.common.registry import Registry

# Each entry is a `Repair` class. That type cannot be imported here without an import cycle.
REPAIRS: Registry[Any] = Registry(
    {
        "conformal": "wayword.rewards.repairs.threshold:ConformalRepair",
        "threshold": "wayword.rewards.repairs.threshold:ThresholdRepair",
        "order": "wayword.rewards.repairs.order:OrderRepair",
        "bimi": "wayword.rewards.repairs.bimi:BimiRepair",
        "once": "wayword.rewards.repairs.once:OnceRepair",
        "potential": "wayword.rewards.repairs.potential:PotentialRepair",
    }
)

if TYPE_CHECKING:
    RepairName = str
else:
    RepairName = Literal[*REPAIRS]
