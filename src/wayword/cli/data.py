"""The commands under `wayword data`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from wayword.cli.output import Switch, print_json, print_text
from wayword.navigation.datasets.fetch import DatasetName, fetch_dataset
from wayword.navigation.datasets.houses.generate import make_houses
from wayword.navigation.datasets.r4r import make_r4r
from wayword.navigation.logs.routes.settings import ImportSettings


def houses(out: Path, seed: int = 0, houses: int = 40, paths: int = 60) -> None:
    """Generate furnished houses with instructions and captions, in R2R's layout.

    Args:
        out: Write the dataset in this folder. Nothing in it is overwritten.
        seed: Generate the houses from this random seed. The same seed gives the same files.
        houses: Generate this many training houses. Further houses are made for val_unseen and test.
        paths: Generate this many paths in each house. Each path gets three instructions.
    """
    _print_counts(out, make_houses(out, seed, houses, paths))


def r4r(data: Path, out: Path) -> None:
    """Build the R4R dataset, in which each path joins two R2R paths.

    Args:
        data: Read R2R from this data folder.
        out: Write R4R in this folder, with copies of the graphs and the captions.
    """
    _print_counts(out, make_r4r(data, out))


def fetch(name: Positional[DatasetName], out: Path, mirror: str | None = None) -> None:
    """Download and verify a public dataset. Repeating the command resumes the download.

    Args:
        name: Download this dataset. r2r comes with its graphs and captions.
        out: Write the dataset in this folder. Nothing in it is overwritten.
        mirror: Download from this URL. It must be a proxy for raw.githubusercontent.com, or serve a
            folder that this command downloaded earlier.
    """
    count = fetch_dataset(name, out, mirror)
    print_text(f"{out}: complete and verified, with {count} files downloaded")


def import_table(
    table: Positional[Path],
    out: Path,
    settings: Annotated[ImportSettings, arg(name="")],
    json: Switch = False,
) -> None:
    """Make a data folder from your own logged routes, rebuilding their graph.

    Args:
        table: Import this CSV, JSON Lines or Parquet table, which has one pose per row. The
            required columns are episode, instruction, x and y. The optional ones are z, heading,
            time, place, building, floor, goal_x, goal_y, caption and image. With --instructions,
            the file is instead a ROS bag, or a TUM, KITTI or EuRoC trajectory.
        out: Write the data folder here. Nothing in it is overwritten.
        json: Print the result as one JSON object.
    """
    from wayword.navigation.datasets.routes import import_routes

    report = import_routes(table, out, settings)
    if json:
        print_json(report)
        return
    print_text(f"wrote {out}, with the graph drawn in {out / 'graph.png'}")
    for name, count in report.items():
        print_text(f"  {name.replace('_', ' ')}: {count}")
    log = out / "log.parquet"
    print_text(f"next: wayword nav train --data {out} --logs {log} --method stitch --out RUN")


def check(folder: Positional[Path], dataset: str | None = None, json: Switch = False) -> int:
    """Say what a data folder holds, what is wrong with it, and which commands can run on it.

    Args:
        folder: Check this data folder. The exit code is 1 if it has faults.
        dataset: If the data folder holds several datasets, read this one: r2r, r4r, rxr or reverie.
        json: Print the result as one JSON object.
    """
    from wayword.navigation.datasets.check import check_folder

    checkup = check_folder(folder, dataset)
    if json:
        print_json(vars(checkup))
    else:
        for title, lines in vars(checkup).items():
            print_text("\n  ".join([f"{title}:", *(lines or ["none"])]))
    return 1 if checkup.faults else 0


def _print_counts(out: Path, counts: Mapping[str, int]) -> None:
    splits = ", ".join(f"{count} {split}" for split, count in counts.items())
    print_text(f"wrote {out}: {splits} instructions")
