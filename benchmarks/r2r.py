"""Train and score every agent in docs/results.md, with default settings.

    python benchmarks/r2r.py R2R_FOLDER RUNS_FOLDER

It runs the ordinary commands, two runs at a time, and saves a small file for each in `results/`.
It then prints the tables. Repeating it skips finished runs and resumes the others.
Peak memory needs Linux or macOS.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import WAYWORD, measured
from tables import RESULTS, r2r_table, r4r_table

RUNS = [
    *(("r2r", a, "random", m) for a in ("vlnbert", "mtvm", "lstm") for m in ("sparse", "bc")),
    *(("r2r", agent, "expert", "bc") for agent in ("lstm", "vlnbert")),
    *(("r2r", a, "random", m) for a in ("mtvm", "vlnbert", "lstm") for m in ("dense", "return")),
    *(("r4r", "lstm", "random", method) for method in ("sparse", "bc")),
]


def result_of(data: Path, run: Path, dataset: str, agent: str, logs: str, method: str) -> dict:
    flags = "--agent", agent, "--logs", logs, "--method", method
    trained = measured(*WAYWORD, "nav", "train", "--data", data, *flags, "--out", run, "--json")
    evaluations = {"allow": ()}
    if dataset == "r2r":
        evaluations["forbid"] = "--revisits", "forbid"
    if logs == "expert":
        evaluations["shuffled"] = ("--shuffle-instructions",)
    if method == "return":
        evaluations["from-mean"] = "--return-start", "mean"
    # R4R's val_unseen has 45,234 long episodes, and takes over 20 minutes to evaluate.
    split = "val_unseen" if dataset == "r2r" else "val_seen"
    command = *WAYWORD, "nav", "eval", run, "--split", split, "--json"
    return {
        "summary": json.loads(trained.output) | {"peak_megabytes": trained.megabytes},
        **{
            name: json.loads(measured(*command, *more).output) for name, more in evaluations.items()
        },
    }


def main(r2r: Path, runs: Path) -> None:
    folders = {"r2r": r2r, "r4r": runs / "r4r"}
    measured(*WAYWORD, "data", "r4r", "--data", r2r, "--out", folders["r4r"])
    RESULTS.mkdir(exist_ok=True)

    def finish(run: tuple[str, str, str, str]) -> None:
        file = RESULTS / f"{'-'.join(run)}.json"
        if not file.exists():
            result = result_of(folders[run[0]], runs / file.stem, *run)
            file.write_text(json.dumps(result) + "\n")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(finish, RUNS))
    print(r2r_table(), r4r_table(), sep="\n\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]))
