"""The `Job` through which studies and reports train and evaluate PPO with a shaping reward.

The parameter `given` is a run's settings from the study file.
"""

from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

from wayword.audit.settings import AuditSettings, SearchSettings
from wayword.common.errors import join_first, require
from wayword.common.pages.page import Block, Text, saved_picture
from wayword.common.runs.arguments import Arguments
from wayword.common.runs.folder import RunFolder
from wayword.common.runs.settings import Unused, to_json
from wayword.common.storage.fingerprints import fingerprint, source_input
from wayword.experiments.catalogue import Identity
from wayword.experiments.jobs.protocol import Job, ReportOptions
from wayword.experiments.layout import Column, Evaluation
from wayword.experiments.summaries import Values
from wayword.ppo.curves import headline
from wayword.ppo.settings import JOB as SHAPING
from wayword.ppo.settings import PlaySettings, ShapeSettings
from wayword.rewards.build import (
    NAMES,
    calibration_demos,
    make_reward,
    make_success,
    matcher_folder,
)
from wayword.rewards.matcher.settings import EMULATOR
from wayword.rewards.matcher.settings import JOB as MATCHER
from wayword.rewards.settings import TaskSettings
from wayword.rewards.task import load_task

_RETURN = Column("Final return", ("summary.final_environment_reward",), digits=2, spread=True)
_MILESTONES = "summary.first_win_step", "summary.steps_to_80_percent"
_PLAY_FIELDS = {field.name for field in fields(PlaySettings)} - {"seed"}


@dataclass(frozen=True, kw_only=True)
class EvaluationSettings(SearchSettings):
    """The settings of one evaluation of a shaping run.

    If any field below is set, the trained agent plays new episodes, as in `wayword shape eval`.
    Otherwise the run's reward is audited, as in `wayword audit`.
    """

    episodes: int | None = None
    greedy: bool | None = None
    task: str | None = None
    env_args: Arguments = None
    success: str | None = None
    max_steps: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        given = {f.name: v for f in fields(self) if (v := getattr(self, f.name)) != f.default}
        if _is_play(given):
            audit_keys = sorted(given.keys() - _PLAY_FIELDS - {"seed"})
            require(
                not audit_keys, f"{join_first(audit_keys)}: an audit needs an evaluation of its own"
            )
            PlaySettings(**given)


class Shaping(Job):
    """Trains PPO with a shaping reward, and evaluates it. `Job` documents the methods."""

    name = SHAPING
    settings = ShapeSettings
    evaluation_settings = EvaluationSettings
    path_settings = ("task", "reward", "init", "demos")
    folder_settings = ("reward",)
    built_in_names: ClassVar[Mapping[str, Collection[str]]] = {
        "reward": (*NAMES, MATCHER, EMULATOR)
    }
    prerequisite = "reward", MATCHER
    controls = ("random",)
    evaluation_files = ("task",)

    def default_columns(self, last_evaluation: Evaluation | None) -> list[Values]:
        """Return the default columns: evaluation scores if any, or else training scores."""
        if last_evaluation and _is_play(last_evaluation.settings):
            key = f"{last_evaluation.name}.policy"
            return [
                {"heading": "Wins, %", "values": [f"{key}.win_rate"], "scale": 100, "spread": True},
                {"heading": "Return", "values": [f"{key}.return"], "digits": 2, "spread": True},
                {"heading": "Length", "values": [f"{key}.length"]},
            ]
        wins = {"values": ["summary.final_win_rate"], "scale": 100, "digits": 0, "each": True}
        return [
            {"heading": "Final wins, %", **wins},
            {"heading": "AUC", "values": ["summary.auc"], "digits": 3},
            {"heading": "Steps a second", "values": ["summary.steps_per_second"], "digits": 0},
        ]

    def control_path(self, path: str, control: str) -> str | None:
        is_score = ".policy." in path and not path.endswith(".episodes")
        return path.replace(".policy.", f".{control}.") if is_score else None

    def uses_weights(self, evaluation: Values) -> bool:
        return _is_play(evaluation)

    def evaluation_fingerprint(self, given: Values, evaluation: Values) -> str:
        overrides = {key: evaluation[key] for key in ("task", "success") if key in evaluation}
        if not overrides:
            return ""
        task = load_task(TaskSettings(**{"task": given["task"], "reward": "none"} | overrides))
        return fingerprint(task.environment.fingerprint, task.sources())

    def unused(self, given: Values) -> Unused:
        return ShapeSettings.unused(given)

    def identify(self, given: Values) -> Identity:
        settings = ShapeSettings(**given).completed()
        task = load_task(settings)
        # The reward and the success test are built only to raise an `InputError` if invalid.
        if settings.reward != MATCHER:
            make_reward(settings.reward, settings, task, 1, calibration_demos(settings.demos, task))
        make_success(settings, 1)
        with closing(task.environment):
            task.environment.check()
        values = to_json(settings) | {"task": Path(settings.task).name}
        inputs = {"task": task.environment.fingerprint, **source_input(task.sources())}
        if settings.reward != MATCHER and (matcher := matcher_folder(settings.reward)):
            values["reward"], inputs[MATCHER] = MATCHER, matcher.summary()["weights_sha256"]
        values["demos"] = None
        inputs |= settings.model_inputs()
        if values.pop("init"):
            inputs["init"] = RunFolder(given["init"]).summary()["weights_sha256"]
        return Identity(values, inputs, [values["task"], values["reward"], settings.pay])

    def evaluate(self, run: Path, given: Values, evaluation: Values) -> Values:
        from wayword.audit.api import audit_settings

        if _is_play(evaluation):
            from wayword.ppo.evaluation import evaluate_shaping

            return evaluate_shaping(run, **evaluation)
        settings = ShapeSettings(**given).completed()
        task: Values = {name: getattr(settings, name) for name in TaskSettings.__dataclass_fields__}
        audit = AuditSettings(**{**task, "seed": settings.seed, **evaluation})
        report = audit_settings(audit, demos=settings.demos)
        kinds = sorted({finding.kind for finding in report.findings if finding.fails})
        return {"verdict": report.verdict, "faults": ", ".join(kinds) or "none"}

    def train(self, settings: Any, out: str | PathLike[str], **options: Any) -> Values:
        from wayword.ppo.train import train

        return train(settings, out, **options)

    def load(self, run: str | PathLike[str], device: str | None, **options: Any) -> Any:
        from wayword.ppo.trained_policy import load_policy

        return load_policy(run, device)

    def curve_keys(self, metrics: Values) -> tuple[str, str]:
        return "step", "environment_reward" if _lacks_wins(metrics) else "win_rate"

    def leading_columns(self, training: Values) -> list[Column]:
        """Add a first column of episode returns, if the task does not report success."""
        return [_RETURN] if _lacks_wins(training) else []

    def is_unreached(self, path: str, training: Values) -> bool:
        return path in _MILESTONES and not _lacks_wins(training)

    def section(self, folder: RunFolder, options: ReportOptions) -> list[Block]:
        summary = folder.summary()
        opening = Text(f"After {summary['steps']:,} steps: {headline(summary)}.")
        return [opening, *room_pictures(folder.path, "")]


def room_pictures(folder: Path, prefix: str) -> list[Block]:
    """Return the page's blocks for a shaping run's heatmap and its agent's animation."""
    return [
        *saved_picture(folder / "heatmap.png", f"{prefix}Where it went during training."),
        *saved_picture(folder / "agent.gif", f"{prefix}A fresh episode."),
    ]


def _is_play(evaluation: Values) -> bool:
    """Return whether an evaluation plays the trained agent, rather than auditing the reward."""
    return not _PLAY_FIELDS.isdisjoint(evaluation)


def _lacks_wins(metrics: Values) -> bool:
    """Return whether a run's task does not report success, given its summary or metrics."""
    return metrics.get("wins", 0) is None
