"""The `Job` through which studies and reports train and evaluate a matcher.

A matcher is a learned reward model that scores whether a clip matches a sentence. Its data are
*pairs* of a clip and a sentence. The parameter `given` is a run's settings from the study file.
"""

from collections.abc import Collection, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

from wayword.common.errors import InputError
from wayword.common.pages.page import Block, Picture, Text, TitledTable
from wayword.common.pages.tables import Table
from wayword.common.plugins import plugin_sources
from wayword.common.runs.folder import RunFolder
from wayword.common.runs.settings import Unused, to_json
from wayword.common.storage.fingerprints import files_fingerprint, source_input
from wayword.experiments.catalogue import Identity
from wayword.experiments.jobs.protocol import LOSS_COLUMNS, Job, ReportOptions
from wayword.experiments.layout import Evaluation
from wayword.experiments.summaries import Values
from wayword.rewards.build import NAMES
from wayword.rewards.matcher.atari_lang import frames_folder
from wayword.rewards.matcher.classification import HEADINGS
from wayword.rewards.matcher.settings import EMULATOR, MatcherEvalSettings, MatcherSettings
from wayword.rewards.matcher.settings import JOB as MATCHER


class Matching(Job):
    """Trains a matcher, and tests it on held-out pairs. `Job` documents the methods."""

    name = MATCHER
    settings = MatcherSettings
    evaluation_settings = MatcherEvalSettings
    default_evaluations: ClassVar[list[Values]] = [{"name": "test"}]
    path_settings = ("pairs", "encoder")
    folder_settings = ("pairs", "encoder")
    built_in_names: ClassVar[Mapping[str, Collection[str]]] = {"pairs": (*NAMES, MATCHER, EMULATOR)}
    data_setting = "pairs"

    def default_columns(self, last_evaluation: Evaluation | None) -> list[Values]:
        if last_evaluation is None:
            return LOSS_COLUMNS
        negatives = f"{last_evaluation.name}.negatives"
        return [
            {"heading": kind, "values": [f"{negatives}.{kind}.balanced_accuracy"]}
            for kind in ("random", "verb", "object", "reversed")
        ]

    def unused(self, given: Values) -> Unused:
        frames = given.get("frames", _has_frames(given))
        return MatcherSettings.unused({"pairs": "atari-lang", **given, "frames": frames})

    def identify(self, given: Values) -> Identity:
        # `pairs` gets a placeholder, so that a stored run on the Atari-lang dataset can be looked
        # up without its data.
        settings = MatcherSettings(**{"pairs": "atari-lang", **given})
        inputs = source_input(plugin_sources(settings.detector))
        is_recorded, folder = settings.pairs == EMULATOR, Path(settings.pairs)
        if "pairs" in given and not is_recorded:
            inputs["data"] = _pairs_fingerprint(folder)
        if Path(settings.encoder).is_dir():
            from wayword.rewards.matcher.encoder import Encoder  # It needs torch.

            inputs |= Encoder.find(settings.encoder).marks
        values = to_json(settings.completed(_has_frames(given)))
        values["pairs"] = EMULATOR if is_recorded else "atari-lang"
        values["encoder"] = Path(settings.encoder).name
        return Identity(values, inputs, [MATCHER, values["pairs"]])

    def evaluation_fingerprint(self, given: Values, evaluation: Values) -> str:
        folder = Path(evaluation.get("pairs", ""))
        return _pairs_fingerprint(folder) if "pairs" in evaluation and folder.is_dir() else ""

    def evaluate(self, run: Path, given: Values, evaluation: Values) -> Values:
        from wayword.rewards.matcher.evaluation import evaluate_matcher

        settings = MatcherEvalSettings(**{"pairs": given["pairs"]} | evaluation)
        return evaluate_matcher(run, settings).to_json()

    def train(self, settings: Any, out: str | PathLike[str], **options: Any) -> Values:
        from wayword.rewards.matcher.train import train

        return train(settings, out, **options)

    def load(self, run: str | PathLike[str], device: str | None, **options: Any) -> Any:
        raise InputError(f"{run}: a matcher is not an agent; give its folder as a reward")

    def section(self, folder: RunFolder, options: ReportOptions) -> list[Block]:
        from wayword.common.pages.figures import png_bytes
        from wayword.rewards.matcher.evaluation import evaluate_matcher
        from wayword.rewards.matcher.plots import score_figure

        settings: Values = {"split": options.split or "test", "pairs": options.data}
        evaluation = evaluate_matcher(folder.path, MatcherEvalSettings(**settings))
        result = evaluation.to_json()
        rows = [
            [kind, str(scores["false_pairs"]), *(f"{scores[key]:.1f}" for key in HEADINGS)]
            for kind, scores in result["negatives"].items()
        ]
        opening = "The {split} pairs, whose sentences were {sentences}. In percent."
        table = Table(["negatives", "count", *HEADINGS.values()], rows)
        figure = score_figure(evaluation.scores)
        return [
            Text(opening.format(**result)),
            TitledTable(f"Scores on {settings['split']}", table),
            Picture(png_bytes(figure), "The matcher's scores, and their calibration."),
        ]


def _pairs_fingerprint(folder: Path) -> str:
    files = "annotations.txt", "action_labels.txt"
    return files_fingerprint(folder / name for name in files)


def _has_frames(given: Values) -> bool:
    if "pairs" not in given:
        return bool(given.get("frames"))
    return given["pairs"] == EMULATOR or frames_folder(Path(given["pairs"])) is not None
