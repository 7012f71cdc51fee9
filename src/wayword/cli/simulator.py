"""The command `wayword mattersim`."""

from importlib.resources import files
from pathlib import Path

from wayword.cli.output import Switch, print_text
from wayword.common.errors import require
from wayword.common.storage.atomic import write_text


def mattersim(out: Path, force: Switch = False) -> None:
    """Write MatterSim.py, a Python replacement for the Matterport3D simulator without rendering.

    Args:
        out: Write MatterSim.py in this folder.
        force: Replace a different MatterSim.py that is already there.
    """
    source = files("wayword").joinpath("mattersim.py").read_text("utf-8")
    target = out / "MatterSim.py"
    require(
        force or not target.exists() or target.read_bytes() == source.encode(),
        f"{target}: already exists with other content; --force replaces it",
    )
    write_text(target, source)
    print_text(f"wrote {target}; put its folder on PYTHONPATH, or run your code from there")
