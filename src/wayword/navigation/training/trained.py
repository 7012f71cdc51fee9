"""A trained agent and its run folder: save its description, and load it again.

The description is the file `agent.json`. The views are the captions or image features that the
agent sees.
"""

from dataclasses import asdict, dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, get_args

from torch import nn

from wayword.common.errors import InputError, join_first, require, require_choice, warn
from wayword.common.plugins import is_plugin, unimported_sources
from wayword.common.runs.folder import RunFolder
from wayword.common.storage.cache import cache_root
from wayword.common.torch.checkpoint import digest, load_checkpoint
from wayword.common.torch.hardware import forked_rng, pick_device
from wayword.navigation.agents.build import build_agent
from wayword.navigation.agents.policy import AgentPolicy
from wayword.navigation.agents.spec import AgentSpec
from wayword.navigation.buildings.features import width_without_logits
from wayword.navigation.buildings.views import Views, describe_views
from wayword.navigation.datasets.dataset import Dataset
from wayword.navigation.evaluation.calibration import Calibration
from wayword.navigation.evaluation.settings import EvalSettings
from wayword.navigation.training.return_starts import Starts, stored_starts
from wayword.navigation.training.settings import JOB, RunSettings, TrainSettings
from wayword.navigation.training.tokens.protocol import Token
from wayword.navigation.training.tokens.registry import ReturnStart, token_of
from wayword.text.vocabulary import Vocabulary
from wayword.text.wordpiece import WordPieces

_CALIBRATION_FILE = "calibration.json"


@dataclass(frozen=True, eq=False)
class Trained:
    """A trained agent, with everything that it needs in order to act.

    Attributes:
        folder: The folder of its run.
        settings: The settings that it was trained with.
        spec: The `AgentSpec` that its network was built from.
        agent: The torch module.
        vocabulary: The words that it knows.
        return_starts: For `--method return`, the possible initial returns-to-go, in metres.
        held_out: The training buildings that it never saw.
        view_sources: The fingerprints of the caption or feature files that it was trained on.
        file_width: The total number of columns in its image feature file, or 0 without one.
        checkpoint: Which weights these are, such as `last`.
        usual_moves: For `--method stitch`, the number of moves in the median training route.
        stops: Whether it was trained to choose STOP. This is false if it only imitated episodes
            that never stop.
        unseen_words: How many distinct training words were unknown to the run given as `--init`.
        token_name: For a `Method` such as IQL, the name of the reward token that it uses. Storing
            the name lets the agent act without importing the method's code.
    """

    folder: RunFolder
    settings: RunSettings
    spec: AgentSpec
    agent: nn.Module
    vocabulary: Vocabulary
    return_starts: Starts
    held_out: list[str]
    view_sources: dict[str, str]
    file_width: int
    checkpoint: str = "last"
    usual_moves: int = 0
    stops: bool = True
    unseen_words: int | None = None
    token_name: str | None = None

    @cached_property
    def token(self) -> Token:
        """The rule for the reward token, the input that says how good the next action should be."""
        return token_of(self.token_name or self.settings.method, self.settings.method_args)

    def policy(self, return_start: ReturnStart = "longest") -> AgentPolicy:
        """Return the agent as a `Policy`."""
        require_choice("return start", return_start, get_args(ReturnStart))
        return AgentPolicy(
            self.agent,
            self.vocabulary,
            self.token,
            max_words=self.spec.max_words,
            start_return=self.return_starts[return_start],
            spec=self.spec,
            threads=self.settings.recipe.threads,
            impatience=self.settings.impatience or 0.0,
            usual_moves=self.usual_moves,
            stops=self.stops,
        )

    @property
    def calibration_file(self) -> Path:
        """The file to write a new calibration to. For an exported run, it is in the cache."""
        if self.folder.is_exported:
            return cache_root() / "calibrations" / f"{digest(self.agent.state_dict())}.json"
        return self.folder.path / _CALIBRATION_FILE

    def calibration(self, settings: EvalSettings | None = None) -> Calibration | None:
        """Return the stored calibration, if it was fitted for these weights and `settings`.

        A calibration maps the agent's uncertainty to its probability of success.
        """
        if not self.folder.is_finished:
            return None
        decoding, weights = settings.decoding() if settings else {}, digest(self.agent.state_dict())
        # The two files differ only for an exported run, which comes with a calibration.
        files = self.calibration_file, self.folder.path / _CALIBRATION_FILE
        for stored in map(Calibration.read, filter(Path.exists, files)):
            if stored.decoding == decoding and stored.weights_sha256 in ("", weights):
                return stored
        return None

    @property
    def feature_width(self) -> int | None:
        """The number of feature columns to read, or `None` if the default suits the agent."""
        return self.settings.feature_width or width_with_logits(self.spec.feature_width)

    def require_captions(self, dataset: Dataset) -> None:
        """Refuse a data folder without captions, if the agent was trained on captions."""
        require(
            self.spec.views != "captions" or dataset.captions,
            f"{dataset.folder}: has no captions folder, and the agent in {self.folder.path} reads "
            "captions; `wayword data fetch r2r --out DIR` fetches R2R with its captions, and "
            "`wayword data import --captioner` makes captions from your own photos",
        )

    def check_views(self, views: Views, are_named: bool) -> None:
        """Refuse views that the agent cannot read.

        A feature file that has changed since training is refused too. Pass `are_named` to allow
        such a file, when the user chose it with `--views`.
        """
        width = views.width
        # `views` may hold only the file's leading columns. If the file's width has changed, compare
        # its full width, or another model's wider features would pass this check once truncated.
        if views.features and views.features.file_width not in (width, self.file_width):
            width = width_without_logits(views.features.file_width)
        trained_on = describe_views(self.spec.views, self.spec.feature_width)
        given_views = describe_views(views.kind, width)
        require(
            trained_on == given_views,
            f"{self.folder.path}: trained on {trained_on}, but given {given_views}",
        )
        changed = [
            name
            for name, trained_hash in self.view_sources.items()
            if views.sources.get(name, trained_hash) != trained_hash
        ]
        # Captions from any source are readable, but features from another model are not.
        require(
            not changed or are_named or views.kind != "features",
            f"{self.folder.path}: its feature file has changed since training, and another model's "
            "features would give wrong scores; put back the file that it was trained on, or, if "
            "the same model made this one, name it with --views",
        )
        if changed:
            warn(
                f"{self.folder.path}: trained on views with another fingerprint "
                f"({join_first(changed, 3)}); these scores are for the new ones"
            )

    def save_description(self) -> None:
        """Write `agent.json`, which holds everything but the settings and the weights."""
        description = {
            "spec": asdict(self.spec),
            "return_starts": self.return_starts,
            "unseen_words": self.unseen_words,
            "held_out": self.held_out,
            "view_sources": self.view_sources,
            "file_width": self.file_width,
            "usual_moves": self.usual_moves,
            "stops": self.stops,
            "vocabulary": self.vocabulary.to_json(),
        }
        if self.token_name:
            description["token"] = self.token_name
        self.folder.write_description(description)


def width_with_logits(trained_on: int) -> int | None:
    """Return the number of feature columns to read, for an agent trained on `trained_on` columns.

    The result is `None`, meaning the default, unless those columns included ImageNet class logits,
    which the default leaves out.
    """
    return trained_on if width_without_logits(trained_on) < trained_on else None


def stored_vocabulary(description: dict[str, Any]) -> Vocabulary:
    """Rebuild a run's vocabulary from its `agent.json`."""
    words = description["vocabulary"]
    if words["kind"] == WordPieces.kind:
        return WordPieces(words["tokenizer"])
    return Vocabulary(words["words"], words["by_character"])


def stored_settings(folder: RunFolder) -> RunSettings:
    """Read the settings that a navigation run was trained with."""
    return folder.settings(JOB, lambda **saved: TrainSettings.from_json(saved).completed())


def load_trained(
    path: str | PathLike[str], device: str | None = None, data: Path | None = None
) -> Trained:
    """Load a run from its folder. `data` is its data folder, if that has moved."""
    folder, chosen_device = RunFolder(path), pick_device(device)
    settings = stored_settings(folder)
    checkpoint = load_checkpoint(folder.checkpoint_file, only=["model", "best"])
    description = folder.description()
    spec = AgentSpec(**description["spec"])

    with forked_rng(chosen_device):
        agent = build_agent(settings.agent, spec, settings.members)
    checkpoint_label = "last"
    if "best" in checkpoint.groups:
        checkpoint_label = f"best on {settings.select_on}, update {checkpoint.state['best_update']}"
    if not folder.is_finished:
        update = checkpoint.state["update"]
        checkpoint_label += f", unfinished at update {update} of {settings.updates}"
        warn(f"{folder.path}: not finished; repeat the training command to resume it")
    modules = unimported_sources(settings.agent) | unimported_sources(settings.method)
    if not folder.config().fields["modules"]:
        # Older runs stored one hash of all plug-ins, including the plug-in that made the log.
        modules |= unimported_sources(settings.logs)
    is_custom = is_plugin(settings.agent) or is_plugin(settings.method)
    if is_custom and (edits := folder.edits(modules)):
        warn(f"{folder.path}: this is not the agent of its training: {edits}")
    try:
        agent.load_state_dict(checkpoint.groups.get("best") or checkpoint.groups["model"])
    except RuntimeError as error:
        raise InputError(
            f"{folder.checkpoint_file}: its weights do not fit {settings.agent} as it is now "
            f"defined ({' '.join(str(error).split())[:300]})"
        ) from None
    return Trained(
        folder=folder,
        settings=settings,
        spec=spec,
        agent=agent.to(chosen_device).eval(),
        vocabulary=stored_vocabulary(description),
        return_starts=stored_starts(folder, settings, description, data),
        held_out=description["held_out"],
        view_sources=description["view_sources"],
        file_width=description["file_width"],
        checkpoint=checkpoint_label,
        usual_moves=description["usual_moves"],
        stops=description["stops"],
        token_name=description.get("token"),
        unseen_words=description["unseen_words"],
    )
