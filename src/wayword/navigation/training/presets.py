"""The default training settings for each value of `--size`.

The size `cpu` is a small model, tuned on held-out training buildings. The size `paper` is the
model and training budget of Bundele et al. 2024. `stitch` is the method that runs DAgger on a map
rebuilt from logged episodes, and its speaker is a model that writes instructions for new routes.
"""

from dataclasses import dataclass
from typing import Any, Literal

from wayword.navigation.agents.registry import entry_of
from wayword.text.vocabulary import MAX_WORDS

Size = Literal["cpu", "paper"]
Optimiser = Literal["adamw", "muon"]
Preset = Literal["best"]
Routes = Literal["auto", "logged", "shortest"]


@dataclass(frozen=True)
class Recipe:
    """The hyperparameters that `--size` sets, and that have no flag of their own.

    Attributes:
        feedforward: The width of a transformer's feed-forward parts, as a multiple of its width.
        cross_dropout: The dropout rate inside the cross-modal encoder.
        weight_decay: AdamW's weight decay. At 0 the optimiser is plain Adam.
        betas: Adam's two decay rates.
        scheduled: Whether the learning rate warms up and then decays. If not, it is constant.
        clip: The norm that gradients are clipped to.
        threads: The default number of torch's CPU threads. `None` leaves the choice to torch.
        checkpoint_seconds: The default time between checkpoints.
    """

    feedforward: int
    cross_dropout: float
    weight_decay: float
    betas: tuple[float, float]
    scheduled: bool
    clip: float
    threads: int | None
    checkpoint_seconds: float


RECIPES: dict[Size, Recipe] = {
    "cpu": Recipe(
        feedforward=2,
        cross_dropout=0.0,
        weight_decay=0.05,
        betas=(0.9, 0.98),
        scheduled=True,
        clip=1.0,
        # More threads do not speed up such small tensors, and would change the trained weights.
        threads=1,
        checkpoint_seconds=10,
    ),
    "paper": Recipe(
        feedforward=4,
        cross_dropout=0.1,
        weight_decay=0.0,
        betas=(0.9, 0.999),
        scheduled=False,
        clip=40.0,
        threads=None,
        checkpoint_seconds=600,
    ),
}

_SIZES: dict[Size, dict[str, Any]] = {
    "cpu": {
        "agent": "lstm",
        "updates": 2000,
        "batch_size": 32,
        "learning_rate": 2e-3,
        "precision": "float32",
        "dropout": 0.1,
        "width": 64,
        "heads": 2,
        "language_layers": 2,
        "cross_layers": 2,
        "tokenizer": "words",
        "cues": True,
        "mirror": True,
    },
    "paper": {
        "agent": "vlnbert",
        "updates": 500_000,
        "batch_size": 64,
        "learning_rate": 1e-5,
        "precision": "mixed",
        "dropout": 0.1,
        "width": 768,
        "heads": 12,
        "language_layers": 9,
        "cross_layers": 4,
        "tokenizer": "google-bert/bert-base-uncased",
        "cues": False,
        "mirror": False,
    },
}

STITCH_DEFAULTS = {"own_rollouts": 0.5, "soft_targets": 0.3, "progress": 0.5, "routes": "auto"}
"""The defaults of the DAgger settings, which only `stitch` uses."""

PRESETS: dict[Preset, dict[str, Any]] = {
    "best": {"word_vectors": "sentence-transformers/all-MiniLM-L6-v2"}
}
"""The settings that each preset adds to the defaults of `stitch`."""


def defaults_for(
    size: Size,
    agent: str | None,
    method: str = "bc",
    speaker: bool | None = None,
    tokenizer: str | None = None,
) -> dict[str, Any]:
    """Return the defaults of the settings that depend on the size, the agent and the method."""
    defaults = {"size": size, "conditioning": "add", "max_words": MAX_WORDS, **_SIZES[size]}
    defaults["optimiser"] = "adamw"
    if method == "stitch":
        defaults |= STITCH_DEFAULTS
        if size == "cpu":
            defaults |= {"agent": "scout", "optimiser": "muon"}
    agent = agent or defaults["agent"]
    entry = entry_of(agent)
    # The dense reward token is close to the length of the edge taken. An agent that sees edge
    # lengths can pick the edge that matches the token, and ignore the instruction.
    defaults["lengths"] = method != "dense" or "lengths" not in entry.supported_options
    defaults |= getattr(entry, size)
    if method == "stitch":
        defaults["lengths"] = True
        if speaker is None:  # Default to a speaker only where it was measured to help.
            speaker = agent == "scout" and size == "cpu" and (tokenizer or "words") == "words"
    defaults["speaker"] = speaker
    if speaker:
        defaults["impatience"] = 0.3
        if size == "cpu":  # The speaker's episodes delay overfitting, so longer training helps.
            defaults["updates"] = 5500
    return defaults
