"""A trained agent in its run folder: what is stored beside the weights, and opening it again."""

from dataclasses import asdict, dataclass
from os import PathLike
from typing import Any, get_args

from torch import nn

from wayword.errors import InputError, require, require_choice, warn
from wayword.instructions.vocabulary import Vocabulary
from wayword.instructions.wordpiece import WordPieces
from wayword.offline.agents.registry import build_agent
from wayword.offline.policy import AgentPolicy
from wayword.offline.settings import TrainSettings
from wayword.offline.spec import AgentSpec
from wayword.offline.tokens import ReturnStart
from wayword.runs.checkpoint import load_checkpoint
from wayword.runs.folder import RUN_FORMAT, RunFolder
from wayword.runs.hardware import pick_device, torch_session
from wayword.storage.atomic import write_json
from wayword.storage.cache import fingerprint
from wayword.storage.records import read_record
from wayword.worlds.buildings.views import Views

JOB = "navigation"

_AGENT_FILE = "agent.json"


@dataclass(frozen=True, eq=False)
class Trained:
    """An agent with all that it needs to act.

    Attributes:
        folder: Its run.
        settings: How it was trained.
        spec: What it was built from.
        agent: The torch module.
        vocabulary: Its words.
        return_starts: The lengths that the method `return` can start from.
        held_out: The training buildings that it never saw.
        views_fingerprint: Of the views that it was trained on.
        checkpoint: Which weights these are, in words.
    """

    folder: RunFolder
    settings: TrainSettings
    spec: AgentSpec
    agent: nn.Module
    vocabulary: Vocabulary
    return_starts: dict[ReturnStart, float]
    held_out: list[str]
    views_fingerprint: str
    checkpoint: str = "last"

    def policy(self, return_start: ReturnStart = "longest") -> AgentPolicy:
        """The agent as a `Policy`."""
        require_choice("return start", return_start, get_args(ReturnStart))
        start = self.return_starts[return_start]
        return AgentPolicy(
            self.agent, self.vocabulary, self.settings.method, self.spec.max_words, start
        )

    def check_views(self, views: Views) -> None:
        """Refuse views that the agent cannot read, and warn of features from another file."""
        trained_on, given = (
            _describe(self.spec.views, self.spec.feature_width),
            _describe(views.kind, views.width),
        )
        require(
            trained_on == given, f"{self.folder.path}: trained on {trained_on}, but given {given}"
        )
        if views.kind == "features" and views.fingerprint != self.views_fingerprint:
            warn(
                f"{self.folder.path}: trained on a feature file with another fingerprint; "
                "scores may drift if these were extracted differently"
            )

    def save_description(self) -> None:
        """Store all but the settings and the weights, which have files of their own."""
        description = {
            "format": RUN_FORMAT,
            "spec": asdict(self.spec),
            "return_starts": self.return_starts,
            "held_out": self.held_out,
            "vocabulary": self.vocabulary.to_json(),
        }
        write_json(
            self.folder.path / _AGENT_FILE, description | {"sha256": fingerprint(description)}
        )


def load_trained(path: str | PathLike[str], device: str | None = None) -> Trained:
    """Open a run. Only its folder is read, wherever that now is."""
    folder, chosen_device = RunFolder(path), pick_device(device)
    config = folder.config()
    require(config.text("job") == JOB, f"{folder.path}: a {config.text('job')} run, not {JOB}")
    checkpoint = load_checkpoint(folder.checkpoint_file, only=["model", "best"])
    try:
        settings = TrainSettings.from_json(config.record("settings").fields).completed()
    except (InputError, TypeError) as error:
        raise config.error(f"the settings cannot be used ({error})") from None
    description = _read_description(folder)
    spec, words = AgentSpec(**description["spec"]), description["vocabulary"]

    with torch_session(chosen_device, threads=None):
        agent = build_agent(settings.value("agent"), spec)
    which = "last"
    if "best" in checkpoint.groups:
        which = f"best on {settings.select_on}, update {checkpoint.state['best_update']}"
    if not folder.is_finished:
        which += f", unfinished at update {checkpoint.state['update']} of {settings.updates}"
        warn(f"{folder.path}: not finished; repeat the training command to resume it")
    try:
        agent.load_state_dict(checkpoint.groups.get("best") or checkpoint.groups["model"])
    except RuntimeError as error:
        raise InputError(
            f"{folder.checkpoint_file}: its weights do not fit {settings.agent} as it is now "
            f"defined ({' '.join(str(error).split())[:300]})"
        ) from None
    is_bert = words["kind"] == WordPieces.kind
    return Trained(
        folder=folder,
        settings=settings,
        spec=spec,
        agent=agent.to(chosen_device).eval(),
        vocabulary=WordPieces(words["tokenizer"]) if is_bert else Vocabulary(words["words"]),
        return_starts=description["return_starts"],
        held_out=description["held_out"],
        views_fingerprint=config.record("data").text("views"),
        checkpoint=which,
    )


def _read_description(folder: RunFolder) -> dict[str, Any]:
    """A changed word or width would give wrong answers silently, so the whole file is verified."""
    record = read_record(folder.path / _AGENT_FILE)
    description = {key: value for key, value in record.fields.items() if key != "sha256"}
    if fingerprint(description) != record.text("sha256"):
        raise record.error("damaged or edited since training wrote it")
    return description


def _describe(kind: str, width: int) -> str:
    return {"features": f"image features {width} wide", "none": "no views"}.get(kind, kind)
