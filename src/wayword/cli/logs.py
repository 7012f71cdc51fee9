"""The commands `wayword nav log`, `nav import` and `nav export`.

A log is a Parquet file of recorded trajectories, on which an agent is trained offline. The commands
import pyarrow only when they run, because it is slow to import.
"""

from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from wayword.cli.output import Switch, print_text
from wayword.common.errors import InputError, require
from wayword.common.runs.arguments import Arguments
from wayword.common.runs.folder import RunFolder
from wayword.common.storage.outputs import EXPORT, IMPORTED_LOG, MADE_LOG, check_output
from wayword.navigation.datasets.dataset import REBUILT_FILE, Dataset
from wayword.navigation.evaluation.predictions import holds_predictions
from wayword.navigation.evaluation.settings import EvalSettings
from wayword.navigation.logs.log import Log


def log(
    data: Path,
    kind: str,
    out: Path,
    split: str = "train",
    policy: str | None = None,
    views: str | None = None,
    seed: int = 0,
    log_args: Arguments = None,
    dataset: str | None = None,
    language: str | None = None,
    max_moves: int | None = None,
    force: Switch = False,
) -> None:
    """Record a trajectory for each instruction, and save the log as Parquet.

    Args:
        data: Read the splits and the graphs from this data folder.
        kind: Record this kind of log: expert, noisy15 (15% noise; any percentage works), mixture,
            random or your own module:object.
        out: Write the log to this Parquet file.
        split: Log the instructions of this split, or of an augmentation file of this name beside
            the splits.
        policy: Log this policy in place of the built-in expert. It is the folder of a run, or your
            own module:object.
        views: Choose what the --policy observes: captions, none or a file of image features.
        seed: Draw the noise from this random seed. Seed 0 gives the log that `nav train --logs
            KIND` makes.
        log_args: Pass these keyword arguments to your own kind of log.
        dataset: If the data folder holds several datasets, read this one: r2r, r4r, rxr or reverie.
        language: Keep only the instructions in these languages, such as en or en-IN,hi.
        max_moves: End an episode after this many moves. The default is 15 on R2R, and 30 on R4R and
            RxR.
        force: Overwrite --out even if it is not a log from this command.
    """
    from wayword.navigation.logs.teachers import log_split

    policy_inputs = RunFolder(policy).inputs() if policy and Path(policy).is_dir() else []
    check_output(out, MADE_LOG, [data, views, *policy_inputs], force)
    source = EvalSettings(
        split=split, data=data, views=views, dataset=dataset, language=language, max_moves=max_moves
    )
    _save(log_split(source, kind, policy, seed, log_args), out, force)


def import_log(
    file: Positional[Path],
    out: Path,
    data: Path | None = None,
    split: str = "train",
    skip_invalid: Switch = False,
    max_steps: int | None = None,
    dataset: str | None = None,
    language: str | None = None,
    force: Switch = False,
) -> None:
    """Make a log from any agent's leaderboard file, RxR's follower paths or a Minari dataset.

    Args:
        file: Import this file of trajectories, a folder of such files, or a Minari dataset's
            folder. The trajectories need not cover the whole split, and an instruction may have
            several.
        data: Read the splits and the graphs from this data folder. A Minari dataset names its own
            data folder.
        out: Write the log to this Parquet file.
        split: The trajectories belong to this split.
        skip_invalid: Skip and count invalid entries, instead of refusing the file.
        max_steps: The agent had this step limit, turns included. A trajectory that reached it is
            logged as not having chosen STOP.
        dataset: If the data folder holds several datasets, read this one: r2r, r4r, rxr or reverie.
        language: Keep only the instructions in these languages. If the file has paths for other
            languages, also give --skip-invalid.
        force: Overwrite --out even if it is not a log from this command.
    """
    from wayword.navigation.logs.parquet import file_kind
    from wayword.navigation.logs.trajectories import import_trajectories

    if file.is_dir() and (any(file.glob("*metadata.json")) or not holds_predictions(file)):
        from wayword.navigation.logs.minari import import_minari

        require(
            split == "train" and not (skip_invalid or max_steps or dataset or language),
            f"{file}: a Minari dataset takes only --data, --out and --force",
        )
        imported = import_minari(file, data)
        check_output(out, file_kind(imported), [file, data], force)
        _save(imported, out, force)
        return
    if data is None:
        raise InputError(f"{file}: not a Minari dataset, so it names no buildings; give --data")
    check_output(out, IMPORTED_LOG, [file, data], force)
    episodes = Dataset(data, dataset, language).episodes(split)
    _save(import_trajectories(file, episodes, skip_invalid, max_steps), out, force)


def export(
    log: Positional[Path],
    out: Path,
    format: Literal["json", "minari"] = "json",
    data: Path | None = None,
    split: str | None = None,
    flat: bool = True,
    force: Switch = False,
) -> None:
    """Write a log as plain JSON with each step's conditioning tokens, or as a Minari dataset.

    Args:
        log: Export this Parquet log.
        out: Write this JSON file, which is gzipped if its name ends in .gz. With --format minari,
            write this dataset folder.
        format: Write the log in this format.
        data: With --format minari, read the log's episodes from this data folder. The default is
            the folder that the log was made from.
        split: With --format minari, read the log's episodes from this split. The default is the
            log's own split, or else train.
        flat: With --format minari, store each observation as one vector, as d3rlpy needs, and not
            as a dictionary.
        force: Overwrite --out even if it is not an exported log.
    """
    from wayword.navigation.logs.export import export_log
    from wayword.navigation.logs.parquet import read_log

    if format == "minari":
        from wayword.navigation.logs.minari import export_minari

        # `data import` puts its log inside the data folder that it makes.
        is_in_data_folder, loaded_log = (log.parent / REBUILT_FILE).is_file(), read_log(log)
        if data is None and is_in_data_folder and not loaded_log.made_by:
            data = log.parent
        export_minari(loaded_log, out, data, split, flat, force)
    else:
        require(flat and not (data or split), "--data, --split and --no-flat need --format minari")
        check_output(out, EXPORT, [log], force)
        export_log(read_log(log), out)
    print_text(f"wrote {out}")


def _save(log: Log, out: Path, force: bool) -> None:
    from wayword.navigation.logs.parquet import write_log

    write_log(log, out, force=force)
    print_text(f"wrote {out}: {len(log)} episodes, {(log.paths.lengths - 1).sum()} moves")
