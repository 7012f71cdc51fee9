"""Log, load and score R2R's training split, and then the same with ten times the instructions.

python benchmarks/scaling.py R2R_FOLDER
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from measure import WAYWORD, measured

LOAD = "import sys, wayword; wayword.read_log(sys.argv[1]).actions"
PREDICT = """
import pathlib, sys, wayword
from wayword.worlds.buildings import policies, predictions, rollout
episodes = wayword.Dataset(sys.argv[1]).episodes("train")
paths = rollout.rollout(policies.random_walk(), episodes).paths
predictions.write_predictions(pathlib.Path(sys.argv[2]), episodes, paths)
"""


def costs(r2r, folder, copies):
    shutil.copytree(r2r / "connectivity", folder / "connectivity", copy_function=shutil.copyfile)
    entries = [
        entry
        | {
            "path_id": f"{entry['path_id']}x{copy}",
            "instructions": [f"{t} {copy}" for t in entry["instructions"]],
        }
        for entry in json.loads((r2r / "R2R_train.json").read_bytes())
        for copy in range(copies)
    ]
    (folder / "R2R_train.json").write_text(json.dumps(entries))
    log, file = folder / "log.parquet", folder / "predictions.json"
    measured(sys.executable, "-c", PREDICT, folder, file)
    return {
        "logging": measured(
            *WAYWORD, "nav", "log", "--data", folder, "--kind", "random", "--out", log
        ),
        "loading": measured(sys.executable, "-c", LOAD, log),
        "scoring": measured(*WAYWORD, "nav", "score", file, "--data", folder, "--split", "train"),
    }


def main(r2r):
    with tempfile.TemporaryDirectory() as folder:
        small, large = (costs(r2r, Path(folder) / str(copies), copies) for copies in (1, 10))
    for name, one in small.items():
        for cost in "seconds", "megabytes":
            before, after = getattr(one, cost), getattr(large[name], cost)
            print(f"{name}: {before:.1f} to {after:.1f} {cost}, {after / before:.1f}x")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
