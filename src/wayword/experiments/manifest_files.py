"""Find and read manifests: the JSON files that list each study's runs and table layout."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from wayword.common.runs.folder import RunFolder
from wayword.common.storage.formats import check_version
from wayword.common.storage.records import Record, read_record
from wayword.common.storage.text import read_text
from wayword.experiments.migrations import MANIFEST_FORMAT, migrate_manifest
from wayword.experiments.summaries import STUDIES, Summary, Values

MANIFEST_FILE = "manifest.json"


def manifest_files(out: Path) -> dict[str, Path]:
    """Return the path of each study's manifest, by the study's name.

    `studies/NAME/manifest.json` takes precedence over the first release's `studies/NAME.json`.
    """
    flat = [(path.stem, path) for path in out.glob(f"{STUDIES}/*.json")]
    nested = [(path.parent.name, path) for path in out.glob(f"{STUDIES}/*/{MANIFEST_FILE}")]
    files = [(name, path) for name, path in flat + nested if path.is_file()]
    manifests = {name: path for name, path in files if '"layout"' in read_text(path)}
    return dict(sorted(manifests.items()))


def read_manifest(path: Path) -> Record:
    """Read a manifest without migrating it. A format newer than this release's is refused."""
    record = read_record(path)
    check_version(path, "manifest", record.fields.get("format"), MANIFEST_FORMAT)
    return record


def former_defaults_of(out: Path, study: str, job: str, summaries: Iterable[Summary]) -> Values:
    """Return the settings added to wayword since a study began, with the values its runs used."""
    if (path := manifest_files(out).get(study)) is None:
        return {}
    record = read_manifest(path)
    names = {str(run[0]) for run in record.items("runs") if isinstance(run, list) and run}
    # A run's `implied` lists the settings that were added to wayword after the run began.
    implied = [summary.implied for summary in summaries if summary.path.stem in names]
    folders = (RunFolder(out / "runs" / name) for name in names)
    implied += [f.config().fields["implied"] for f in folders if f.has_begun and not f.is_finished]
    is_first_release = (out / STUDIES / f"{study}.json").is_file() and record.fields["format"] == 1
    migrated = migrate_manifest(record.fields | {"job": job}, is_first_release, implied)
    return replace(record, fields=migrated).record("kept").fields
