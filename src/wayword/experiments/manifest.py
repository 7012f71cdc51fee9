"""Write and read a study's manifest: a JSON list of its runs, with the layout of its tables.

The manifest lets a report be written without the study's TOML file or its data. It holds no
results: each run's results are in its summary file.
"""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from wayword.common.runs.settings import to_json_value
from wayword.common.storage.atomic import write_json
from wayword.common.storage.outputs import FileKind
from wayword.experiments.jobs.registry import JOBS, job_of
from wayword.experiments.layout import Column, Comparison, Evaluation, Layout
from wayword.experiments.manifest_files import MANIFEST_FILE, manifest_files, read_manifest
from wayword.experiments.migrations import MANIFEST_FORMAT
from wayword.experiments.plan import Run
from wayword.experiments.summaries import STUDIES, Summary, read_summaries

MANIFEST = FileKind("a study's manifest", (".json",), rb'\A\{"format": \d+, "job": "\w+", "layout"')

RecordedStudy = tuple[Layout, list[Run]]
"""A study as its manifest records it: its layout and its runs."""


def manifest_file(out: Path, layout: Layout) -> Path:
    return out / STUDIES / layout.name / MANIFEST_FILE


def write_manifest(out: Path, layout: Layout, runs: Sequence[Run]) -> Path:
    """Write the layout, and each run's labels and summary name. Return the manifest's path."""
    evaluations = {e.name: to_json_value(e.settings) for run in runs for e in run.evaluations}
    entries = [
        [run.summary.path.stem, run.labels, run.replicate, [e.name for e in run.evaluations]]
        for run in runs
    ]
    saved = {"format": MANIFEST_FORMAT, "job": runs[0].summary.job, "layout": asdict(layout)}
    kept = {key: value for run in runs for key, value in sorted(run.former_defaults.items())}
    saved |= {"evaluations": evaluations, "kept": kept, "runs": entries}
    write_json(path := manifest_file(out, layout), saved)
    return path


def read_manifests(out: Path) -> list[RecordedStudy]:
    """Return the studies in a folder.

    Summaries that no manifest lists are grouped into extra studies, one for each kind of training.
    """
    summaries = {summary.path.stem: summary for summary in read_summaries(out)}
    studies = [_read(path, out, summaries) for path in manifest_files(out).values()]
    covered = {run.summary.path.stem for _, runs in studies for run in runs}
    unlisted = [summary for name, summary in summaries.items() if name not in covered]
    unlisted_by_job = ([summary for summary in unlisted if summary.job == job] for job in JOBS)
    return studies + [_study_of_unlisted(group) for group in unlisted_by_job if group]


def _read(path: Path, out: Path, summaries: dict[str, Summary]) -> RecordedStudy:
    record = read_manifest(path)
    job, saved = record.text("job"), record.record("layout").fields
    try:
        saved["columns"] = [Column(**column) for column in saved["columns"]]
        saved["comparison"] = saved["comparison"] and Comparison(**saved["comparison"])
        evaluation_settings = record.record("evaluations").fields
        layout, runs = Layout(**saved), []
        for name, labels, replicate, keys in record.items("runs"):
            untrained = Summary(out, path.with_name(f"{name}.json"), job, settings={}, inputs={})
            evaluations = [Evaluation(key, evaluation_settings[key], only={}) for key in keys]
            runs.append(
                Run(dict(labels), {}, summaries.get(name, untrained), evaluations, replicate)
            )
        return layout, runs
    except (KeyError, TypeError, ValueError) as error:
        raise record.error(f"damaged ({error!r}); run the study again to rewrite it") from None


def _study_of_unlisted(summaries: list[Summary]) -> RecordedStudy:
    """Group summaries that no manifest lists, with a row for each distinct set of settings."""
    job, first = job_of(summaries[0].job), summaries[0]
    names = dict.fromkeys(name for summary in summaries for name in summary.settings)
    attributes = [
        {name: s.settings.get(name) for name in names}
        | {f"{key} input": digest[-6:] for key, digest in s.inputs.items()}
        for s in summaries
    ]
    keys = dict.fromkeys(key for values in attributes for key in values if key != "seed")
    varied = [key for key in keys if any(a.get(key) != attributes[0].get(key) for a in attributes)]
    stored = first.evaluations[: len(job.default_evaluations)]
    evaluations = [Evaluation("evaluation", entry["settings"], only={}) for entry in stored]
    columns = [Column(**c) for c in job.default_columns(evaluations[-1] if evaluations else None)]
    runs = [
        Run({key: str(values.get(key, "")) for key in varied}, {}, s, evaluations, s.path.stem)
        for s, values in zip(summaries, attributes, strict=True)
    ]
    return Layout(job.name, "The summaries that no study's manifest lists.", columns), runs
