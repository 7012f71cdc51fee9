"""`wayword data ...`"""

from collections.abc import Mapping
from pathlib import Path

from wayword.cli.output import say
from wayword.worlds.buildings.houses.generate import make_houses
from wayword.worlds.buildings.r4r import make_r4r


def houses(out: Path, seed: int = 0, houses: int = 40, paths: int = 60) -> None:
    """Generate furnished houses with instructions and captions, in R2R's layout.

    Args:
        out: The folder to write. Nothing in it is overwritten.
        seed: The same seed gives the same files.
        houses: Training houses. Further ones are made for val_unseen and test.
        paths: In each house, with three instructions each.
    """
    _report(out, make_houses(out, seed, houses, paths))


def r4r(data: Path, out: Path) -> None:
    """Join R2R's paths in pairs into R4R's long ones.

    Args:
        data: An R2R folder.
        out: The folder to write, with copies of the map and the captions.
    """
    _report(out, make_r4r(data, out))


def _report(out: Path, counts: Mapping[str, int]) -> None:
    say(
        f"wrote {out}: "
        + ", ".join(f"{n} {split}" for split, n in counts.items())
        + " instructions"
    )
