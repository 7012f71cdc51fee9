"""`wayword nav log`, `import` and `export`. They import pyarrow only when they run."""

from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from wayword.cli.output import Switch, say
from wayword.common.errors import InputError, require
from wayword.common.runs.arguments import Arguments
from wayword.common.runs.folder import RunFolder
from wayword.common.storage.outputs import EXPORT, IMPORTED_LOG, MADE_LOG, check_output
from wayword.navigation.datasets.dataset import REBUILT_FILE, Dataset
from wayword.navigation.evaluation.predictions import holds_predictions
from wayword.navigation.logs.log import Log
from wayword.navigation.training.settings import EvalSettings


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
    """Log a trajectory for each instruction, as Parquet.

    Args:
        data: The data folder, with the splits and the maps.
        kind: The kind of log: expert, noisy15 (or any other percentage), mixture, random or your
            own module:object.
        out: The Parquet file to write the log to.
        split: The split whose instructions are logged, or the name of an augmentation file beside
            the splits.
        policy: Log this policy in place of the built-in expert: the folder of a run, or your own
            module:object.
        views: What the --policy sees: captions, none or a file of image features.
        seed: The random seed of the noise. 0 gives the log that `nav train --logs KIND` makes.
        log_args: Keyword arguments for your own kind of log.
        dataset: The dataset to read where the folder holds several: r2r, r4r, rxr or reverie.
        language: Keep only the instructions in these languages, such as en or en-IN,hi.
        max_moves: The most moves that an episode may take. The default is 15 on R2R, and 30 on R4R
            and RxR.
        force: Replace a file that is not a log from this command.
    """
    from wayword.navigation.logs.teachers import log_split

    teacher = RunFolder(policy).inputs() if policy and Path(policy).is_dir() else []
    check_output(out, MADE_LOG, [data, views, *teacher], force)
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
        file: The file of trajectories. They need not cover the whole split, and an instruction may
            have several. Or a folder of such files, or that of a Minari dataset.
        data: The data folder, with the splits and the maps. A Minari dataset names its own.
        out: The Parquet file to write the log to.
        split: The split in which the trajectories were walked.
        skip_invalid: Count and leave out the entries that would be refused.
        max_steps: The step limit that the agent had, turns included. A trajectory that reached it
            did not choose STOP.
        dataset: The dataset to read where the folder holds several: r2r, r4r, rxr or reverie.
        language: Keep only the instructions in these languages. Paths for the others need
            --skip-invalid.
        force: Replace a file that is not a log from this command.
    """
    from wayword.navigation.logs.parquet import kind_of_file
    from wayword.navigation.logs.trajectories import import_trajectories

    if file.is_dir() and (any(file.glob("*metadata.json")) or not holds_predictions(file)):
        from wayword.navigation.logs.minari import import_minari

        require(
            split == "train" and not (skip_invalid or max_steps or dataset or language),
            f"{file}: a Minari dataset takes only --data, --out and --force",
        )
        made = import_minari(file, data)
        check_output(out, kind_of_file(made), [file, data], force)
        _save(made, out, force)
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
    """Write a log as plain JSON with each step's tokens, or as a Minari dataset.

    Args:
        log: The Parquet log to read.
        out: The JSON file to write. It is gzipped if its name ends in .gz. For Minari, the
            dataset's folder.
        format: The format to write.
        data: For Minari, the data folder of the log's episodes. The default is the one that the log
            was made from.
        split: For Minari, their split. The default is the log's own, or else train.
        flat: For Minari, store each observation as one vector, as d3rlpy needs, and not as a
            dictionary.
        force: Replace a file that is not an exported log.
    """
    from wayword.navigation.logs.export import export_log
    from wayword.navigation.logs.parquet import read_log

    if format == "minari":
        from wayword.navigation.logs.minari import export_minari

        # The log of an imported folder lies in that folder.
        beside = log.parent if (log.parent / REBUILT_FILE).is_file() else None
        read = read_log(log)
        export_minari(read, out, data or (None if read.made_by else beside), split, flat, force)
    else:
        require(flat and not (data or split), "--data, --split and --no-flat need --format minari")
        check_output(out, EXPORT, [log], force)
        export_log(read_log(log), out)
    say(f"wrote {out}")


def _save(log: Log, out: Path, force: bool) -> None:
    from wayword.navigation.logs.parquet import write_log

    write_log(log, out, force=force)
    say(f"wrote {out}: {len(log)} episodes, {(log.paths.lengths - 1).sum()} moves")
