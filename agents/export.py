"""Copy a finished navigation run for sharing: `python agents/export.py RUN OUT`.

The copy has the weights, but neither the optimiser's state nor the path of the data folder. Its
config marks it as exported, so that no command writes into it.
"""

import shutil
import sys
from pathlib import Path

from wayword.common.errors import require
from wayword.common.runs.folder import RunFolder
from wayword.common.storage.atomic import write_json
from wayword.common.storage.records import read_record
from wayword.common.torch.checkpoint import Checkpoint, load_checkpoint, save_checkpoint

COPIED = "agent.json", "calibration.json", "metrics.jsonl", "summary.json"


def export(run: Path, out: Path) -> None:
    """Write the exported copy of the run in the folder `run` to the folder `out`."""
    source, copy = RunFolder(run), RunFolder(out)
    source.require_finished()
    require(not copy.config_file.exists(), f"{out}: already holds a run; delete that first")
    out.mkdir(parents=True, exist_ok=True)
    for name in COPIED:
        if (run / name).exists():
            shutil.copyfile(run / name, out / name)

    saved = load_checkpoint(source.checkpoint_file, only=["model", "best"])
    state = {key: saved.state[key] for key in ("update", "best_update")}
    save_checkpoint(copy.checkpoint_file, Checkpoint(saved.groups, state))

    config = read_record(source.config_file).fields
    for key, value in config["settings"].items():
        if isinstance(value, str) and Path(value).is_absolute():
            config["settings"][key] = Path(value).name
    write_json(copy.config_file, config | {"exported": True}, indent=2)


if __name__ == "__main__":
    export(*map(Path, sys.argv[1:]))
