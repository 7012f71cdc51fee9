"""Train on dense, noisy poses with no viewpoint ids, and on the clean log that they came from.

    python benchmarks/routes.py FOLDER

Logs of generated houses are resampled every 10 cm, given 10 cm of noise on each axis, and imported
from CSV. Both agents are scored in the unseen houses, on the true graph.
"""

import csv
import json
import sys
from itertools import product
from pathlib import Path

import numpy as np
from measure import WAYWORD, measured

import wayword

# With captions the houses are so easy that a worse log may score as well, so a blind agent is
# compared too.
CASES = [
    ("expert", "bc", "self-stop", ("captions", "none")),
    ("random", "sparse", "beacon", ("captions",)),
]
UPDATES = 1000


def write_poses(file, log, captions, spacing=0.1, noise=0.1):
    """Write a log as a CSV of noisy poses. The pose nearest each viewpoint has its captions."""
    rng, graph = np.random.default_rng(0), log.graph
    with file.open("w", newline="", encoding="utf-8") as stream:
        table = csv.writer(stream)
        headings = "episode building instruction heading goal_x goal_y goal_z x y z"
        table.writerow([*headings.split(), *(f"caption_{i}" for i in range(8))])
        for row, name in enumerate(log.ids):
            path = log.paths.row(row)
            along = np.r_[0, graph.straight_distance(path[:-1], path[1:]).cumsum()]
            at = np.r_[np.arange(0, along[-1], spacing), along[-1]]
            poses = np.column_stack([np.interp(at, along, axis) for axis in graph.position[path].T])
            poses += rng.normal(0, noise, poses.shape)
            captions_at = dict(
                zip(np.abs(at[:, None] - along).argmin(axis=0), captions[path], strict=True)
            )
            first = [
                graph.places[path[0]][0],
                log.instructions[row],
                log.heading[row],
                *log.goal[row],
            ]
            for index, pose in enumerate(poses.round(3).tolist()):
                route_cells = first if index == 0 else [""] * len(first)
                table.writerow([name, *route_cells, *pose, *captions_at.get(index, [""] * 8)])


def main(folder):
    houses = folder / "houses"
    measured(*WAYWORD, "data", "houses", "--out", houses)
    data = wayword.Dataset(houses)
    for kind, method, protocol, all_views in CASES:
        log = wayword.make_log(data.episodes("train"), kind)
        table, imported = folder / f"{kind}.csv", folder / kind
        write_poses(table, log, data.views(log.graph).captions)
        made = measured(
            *WAYWORD, "data", "import", table, "--out", imported, "--holdout", 0, "--json"
        )
        counts = json.loads(made.output)
        print(
            f"{kind}: {counts['poses']:,} poses in {made.seconds:.0f} s, {made.megabytes:.0f} MB;"
            f" {counts['viewpoints']} viewpoints for {len(np.unique(log.paths.viewpoint))} stood on"
        )
        sources = {"clean": (houses, kind), "imported": (imported, imported / "log.parquet")}
        for views, name in product(all_views, sources):
            run, (source, logs) = folder / f"{kind}-{views}-{name}", sources[name]
            flags = "--method", method, "--views", views, "--updates", UPDATES, "--out", run
            measured(*WAYWORD, "nav", "train", "--data", source, "--logs", logs, *flags)
            where = "--data", houses, "--split", "val_unseen"
            scores = json.loads(measured(*WAYWORD, "nav", "eval", run, *where, "--json").output)
            success = scores["protocols"][protocol]["sr"]
            print(
                f"  {method}, views {views}, {name} log: {success:.1f} SR ({protocol})", flush=True
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
