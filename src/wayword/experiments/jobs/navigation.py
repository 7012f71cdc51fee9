"""The `Job` through which studies and reports train and evaluate a navigation agent.

The parameter `given` is a run's settings from the study file. A *control* is an untrained baseline
policy, such as a random walk.
"""

from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

from wayword.common.errors import InputError, require
from wayword.common.pages.page import Block, Text
from wayword.common.plugins import plugin_sources
from wayword.common.runs.folder import RunFolder
from wayword.common.runs.settings import Unused
from wayword.common.storage.fingerprints import file_digest, files_fingerprint, source_input
from wayword.experiments.catalogue import Identity
from wayword.experiments.jobs.protocol import LOSS_COLUMNS, Job, ReportOptions
from wayword.experiments.layout import Evaluation
from wayword.experiments.summaries import Values
from wayword.navigation.buildings.features import (
    feature_columns,
    feature_fingerprint,
    width_without_logits,
)
from wayword.navigation.buildings.policies import CONTROLS
from wayword.navigation.buildings.rollout import Rules
from wayword.navigation.datasets.dataset import Dataset
from wayword.navigation.evaluation.scores import PROTOCOLS, rollout_protocols, score_with_controls
from wayword.navigation.evaluation.settings import EvalSettings
from wayword.navigation.evaluation.subsets import evenly_spaced
from wayword.navigation.logs.registry import is_log_kind, load_log_kind
from wayword.navigation.training.settings import JOB as NAVIGATION
from wayword.navigation.training.settings import TrainSettings
from wayword.navigation.training.tokens.registry import TOKENS


class Navigation(Job):
    """Trains a navigation agent, and scores it on a split. `Job` documents the methods."""

    name = NAVIGATION
    settings = TrainSettings
    evaluation_settings = EvalSettings
    default_evaluations: ClassVar[list[Values]] = [{"name": "val_unseen", "split": "val_unseen"}]
    path_settings = ("data", "logs", "views", "init")
    folder_settings = ("data",)
    data_setting = "data"
    controls = tuple(CONTROLS)

    def default_columns(self, last_evaluation: Evaluation | None) -> list[Values]:
        if last_evaluation is None:
            return LOSS_COLUMNS
        paths = {protocol: f"{last_evaluation.name}.protocols.{protocol}" for protocol in PROTOCOLS}
        return [
            {"heading": f"{protocol} SR / SPL", "values": [f"{path}.sr", f"{path}.spl"]}
            for protocol, path in paths.items()
        ]

    def control_path(self, path: str, control: str) -> str | None:
        is_score = ".protocols." in path and not path.endswith((".episodes", ".left_out"))
        return path.replace(".protocols.", f".controls.{control}.") if is_score else None

    def unused(self, given: Values) -> Unused:
        if "init" in given:
            parent_settings = RunFolder(given["init"]).config().record("settings")
            given = {"agent": parent_settings.text("agent")} | given
        return TrainSettings.unused(given)

    def identify(self, given: Values) -> Identity:
        # `data` gets a placeholder, so that a stored run can be looked up without its data folder.
        settings = TrainSettings(**{"data": Path(), **given}).completed()
        values = settings.to_json()
        inputs = source_input(plugin_sources(settings.agent, settings.method, settings.logs))
        if settings.method not in TOKENS:
            from wayword.navigation.training.methods import token_name

            # Called only to raise an `InputError` for an invalid method.
            token_name(settings.method, settings.method_args)
        if "data" in given:
            dataset = Dataset(settings.data, settings.dataset)
            # A run on a log file needs only observations, so its data folder may have no splits.
            train = dataset.splits.get("train")
            inputs["data"] = file_digest(train) if train else ""
            inputs["graphs"] = files_fingerprint(sorted(dataset.connectivity.glob("*.json*")))
            inputs |= _views_fingerprints(dataset, settings)
        text_models = {settings.tokenizer, settings.word_vectors} - {None, "words", "none"}
        if files := [f for name in text_models for f in Path(str(name)).glob("*") if f.is_file()]:
            inputs["text_models"] = files_fingerprint(sorted(files))
        if is_log_kind(settings.logs):
            # Called only to raise an `InputError` for an invalid kind of log.
            load_log_kind(settings.logs, settings.log_args)
        else:
            require(Path(settings.logs).is_file(), f"logs: {settings.logs}: no such file or kind")
            values["logs"], inputs["logs"] = "file", file_digest(Path(settings.logs))
        if settings.views:
            values["views"] = Path(settings.views).name
        if settings.init:
            inputs["init"] = RunFolder(settings.init).summary()["weights_sha256"]
        del values["data"], values["init"]
        return Identity(values, inputs, [settings.agent, values["logs"], settings.method])

    def evaluation_fingerprint(self, given: Values, evaluation: Values) -> str:
        values = given | evaluation
        if "data" not in given or not Path(values["data"]).is_dir():
            return ""
        split = Dataset(values["data"], values.get("dataset")).splits.get(values["split"])
        return file_digest(split) if split else ""

    def evaluate(self, run: Path, given: Values, evaluation: Values) -> Values:
        from wayword.navigation.evaluation.runs import evaluate_run
        from wayword.navigation.training.trained import load_trained

        # One evaluation may cover several methods, and only some of them take `return_start`.
        if (
            "return_start" in evaluation
            and not load_trained(run, "cpu", Path(given["data"])).token.needs_start
        ):
            evaluation = {key: value for key, value in evaluation.items() if key != "return_start"}
        return evaluate_run(
            run, EvalSettings(**{"data": given["data"]} | evaluation), each_episode=True
        )

    def train(self, settings: Any, out: str | PathLike[str], **options: Any) -> Values:
        from wayword.navigation.training.train import train

        return train(settings, out, **options)

    def load(self, run: str | PathLike[str], device: str | None, **options: Any) -> Any:
        from wayword.navigation.agents.navigator import load

        return load(run, device=device, **options)

    def section(self, folder: RunFolder, options: ReportOptions) -> list[Block]:
        from wayword.navigation.evaluation.page import (
            SCORES_GUIDE,
            outcome_blocks,
            scores_table,
            viewer,
        )
        from wayword.navigation.evaluation.runs import predict_paths, setup_for_run
        from wayword.navigation.training.trained import load_trained

        split, trained = options.split or "val_unseen", load_trained(folder.path, data=options.data)
        setup = setup_for_run(trained, EvalSettings(split=split, data=options.data))
        predictions = predict_paths(setup, Rules(), trained.calibration())
        rules = [Rules(protocol) for protocol in PROTOCOLS]
        known_walks = {Rules(): predictions.paths}
        walks = rollout_protocols(rules, setup.policy, setup.episodes, setup.views, known_walks)
        result = score_with_controls(walks, setup.episodes, Rules())
        shown = predictions.of(evenly_spaced(setup.episodes).ids)
        return [
            Text(f"On {split}, from the checkpoint: {trained.checkpoint}. {SCORES_GUIDE}"),
            scores_table(
                {"agent": result["protocols"], **result["controls"]}, f"Scores on {split}"
            ),
            *outcome_blocks(predictions, f"Outcomes on {split}"),
            *viewer(shown.episodes, setup.views, {str(trained.settings.method): shown.paths}),
        ]

    def file_section(self, file: Path, options: ReportOptions) -> list[Block]:
        from wayword.navigation.evaluation.page import file_blocks

        if options.data is None:
            raise InputError(f"{file}: a file of predictions needs --data, and perhaps --split")
        return file_blocks(file, Dataset(options.data), options.split or "val_unseen")


def _views_fingerprints(dataset: Dataset, settings: TrainSettings) -> dict[str, str]:
    views = settings.views or dataset.default_views()
    if views in ("captions", "none"):
        files = dataset.captions.glob("*.json*") if views == "captions" and dataset.captions else ()
        return {"views": files_fingerprint(sorted(files))}
    path = dataset.feature_file(views)
    fingerprints, columns = {"views": feature_fingerprint(path)}, feature_columns(path)
    # Some feature files end in columns of class logits, which are dropped automatically. The
    # feature width is recorded only in that case.
    if not (settings.feature_width or settings.init) and width_without_logits(columns) < columns:
        fingerprints["width"] = str(width_without_logits(columns))
    return fingerprints
