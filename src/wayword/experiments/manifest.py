"""What a study leaves in its folder, so that a report needs neither its file nor its data."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from wayword.common.runs.settings import plain
from wayword.common.storage.atomic import write_json
from wayword.common.storage.outputs import FileKind
from wayword.experiments.jobs.registry import JOBS, job_of
from wayword.experiments.layout import Column, Comparison, Evaluation, Layout
from wayword.experiments.manifest_files import FILE, manifest_files, read_manifest
from wayword.experiments.migrations import MANIFEST_FORMAT
from wayword.experiments.plan import Run
from wayword.experiments.summaries import STUDIES, Summary, read_summaries

MANIFEST = FileKind("a study's manifest", (".json",), rb'\A\{"format": \d+, "job": "\w+", "layout"')

Recorded = tuple[Layout, list[Run]]


def manifest_file(out: Path, layout: Layout) -> Path:
    """Where a study's manifest goes."""
    return out / STUDIES / layout.name / FILE


def write_manifest(out: Path, layout: Layout, runs: Sequence[Run]) -> Path:
    """Store the layout, and for each run its labels and the name of its summary, in a file."""
    evaluations = {e.name: plain(e.settings) for run in runs for e in run.evaluations}
    entries = [
        [run.summary.path.stem, run.labels, run.repeat, [e.name for e in run.evaluations]]
        for run in runs
    ]
    saved = {"format": MANIFEST_FORMAT, "job": runs[0].summary.job, "layout": asdict(layout)}
    kept = {key: value for run in runs for key, value in sorted(run.kept.items())}
    saved |= {"evaluations": evaluations, "kept": kept, "runs": entries}
    write_json(path := manifest_file(out, layout), saved)
    return path


def read_manifests(out: Path) -> list[Recorded]:
    """The studies that were run in a folder, and for each job one of any summaries in none."""
    summaries = {summary.path.stem: summary for summary in read_summaries(out)}
    studies = [_read(path, out, summaries) for path in manifest_files(out).values()]
    covered = {run.summary.path.stem for _, runs in studies for run in runs}
    others = [summary for name, summary in summaries.items() if name not in covered]
    jobs = ([summary for summary in others if summary.job == job] for job in JOBS)
    return studies + [_inferred(found) for found in jobs if found]


def _read(path: Path, out: Path, summaries: dict[str, Summary]) -> Recorded:
    record = read_manifest(path)
    job, saved = record.text("job"), record.record("layout").fields
    try:
        saved["columns"] = [Column(**column) for column in saved["columns"]]
        saved["comparison"] = saved["comparison"] and Comparison(**saved["comparison"])
        wanted = record.record("evaluations").fields
        return Layout(**saved), [
            Run(
                labels=dict(labels),
                given={},
                summary=summaries.get(name)
                or Summary(out, path.with_name(f"{name}.json"), job, {}, {}),
                evaluations=[Evaluation(key, wanted[key], {}) for key in evaluations],
                repeat=repeat,
            )
            for name, labels, repeat, evaluations in record.items("runs")
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise record.error(f"damaged ({error!r}); run the study again to rewrite it") from None


def _inferred(summaries: list[Summary]) -> Recorded:
    """A row for each setting that the summaries have, with the default columns."""
    kind, first = job_of(summaries[0].job), summaries[0]
    names = dict.fromkeys(name for summary in summaries for name in summary.settings)
    facts = [
        {name: s.settings.get(name) for name in names}
        | {f"{key} input": mark[-6:] for key, mark in s.inputs.items()}
        for s in summaries
    ]
    keys = dict.fromkeys(key for own in facts for key in own if key != "seed")
    varied = [key for key in keys if any(own.get(key) != facts[0].get(key) for own in facts)]
    shared = [e["settings"] for e in first.evaluations][: len(kind.evaluations)]
    evaluations = [Evaluation("evaluation", settings, {}) for settings in shared]
    columns = [Column(**c) for c in kind.columns(evaluations[-1] if evaluations else None)]
    runs = [
        Run({key: str(own.get(key, "")) for key in varied}, {}, s, evaluations, s.path.stem)
        for s, own in zip(summaries, facts, strict=True)
    ]
    return Layout(kind.name, "The summaries that no study's manifest lists.", columns), runs
