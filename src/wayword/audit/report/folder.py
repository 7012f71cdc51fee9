"""An audit's folder: its report, the plot of its checkpoints, and the pictures of each finding."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from wayword.audit.report.report import REPORT_FORMAT, Report
from wayword.common.errors import InputError
from wayword.common.storage.atomic import locked_folder, require_own_folder, write_json
from wayword.common.storage.formats import check_version
from wayword.common.storage.outputs import ANIMATION, FIGURE, FileKind, StrPath, check_output
from wayword.common.storage.records import read_record

REPORT_FILE = "audit.json"

RUNS_FILE = "audit-runs.safetensors"
"""The audit's training runs. Repeating the same audit resumes from this file."""

_CHECKPOINTS_FILE = "checkpoints.png"
_REPORT = FileKind("an audit", (".json",), rb'\A\{\s*"format": \d+,\s*"verdict": ')
_PICTURE = re.compile(r"(?:finding-(?:[1-9]\d?|frames)|checkpoints)\.(png|gif)")


@contextmanager
def locked_output(out: Path, inputs: Sequence[StrPath | None]) -> Iterator[None]:
    """Lock the output folder, after checking that saving there would overwrite no other file.

    The folder may hold only an earlier audit, and the report may not overwrite any of `inputs`.
    """
    require_own_folder(out, "an audit", REPORT_FILE, ("finding-", _CHECKPOINTS_FILE, RUNS_FILE))
    check_output(out / REPORT_FILE, _REPORT, inputs, force=None)
    for name in {file.name for file in out.glob("*")} - _pictures(out):
        if match := _PICTURE.fullmatch(name):
            check_output(out / name, FIGURE if match[1] == "png" else ANIMATION, force=None)
    with locked_folder(out, "another audit is being saved there; choose another --out"):
        yield


def save_audit(
    report: Report, out: Path, illustrate: Callable[[Report, Path], Report] | None = None
) -> Report:
    """Save a report in `out`, replacing any earlier audit.

    `illustrate` draws the pictures that need the environment, and returns the updated report.
    """
    from wayword.audit.report.plots import draw_checkpoints  # Matplotlib is slow to import.

    earlier = _pictures(out)
    report = illustrate(report, out) if illustrate else report
    if report.checkpoints:
        draw_checkpoints(report, out / _CHECKPOINTS_FILE)
        report = replace(report, picture=_CHECKPOINTS_FILE)
    write_json(out / REPORT_FILE, report.to_json())
    stale = earlier - _pictures(out) | ({RUNS_FILE} if report.optimiser != "learner" else set())
    for name in stale:
        (out / name).unlink(missing_ok=True)
    return report


def read_audit(folder: Path) -> Report:
    """Read the report that `save_audit` wrote to a folder."""
    record = read_record(path := folder / REPORT_FILE)
    check_version(path, "audit", record.fields.get("format"), REPORT_FORMAT)
    try:
        report = Report.from_json(record.fields)
        repr(report)  # This raises an error if a printed field has the wrong type.
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise record.error(f"damaged ({error!r}); run the audit again") from None
    return report


def _pictures(folder: Path) -> set[str]:
    """Return the names of the pictures that a folder's audit lists, if that can be read."""
    with suppress(InputError):
        report = read_audit(folder)
        names = [name for finding in report.findings for name in finding.pictures]
        names += [report.frames.picture or ""] if report.frames else []
        names.append(report.picture or "")
        return set(filter(_PICTURE.fullmatch, map(str, names)))
    return set()
