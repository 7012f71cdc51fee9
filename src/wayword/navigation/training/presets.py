"""The two sizes: one tuned for a laptop on held-out training buildings, and the paper's."""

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
    """The parts of a size that are not settings.

    Attributes:
        feedforward: The width inside a transformer's feed-forward parts, over the hidden width.
        cross_dropout: The dropout rate inside the cross-modal encoder.
        weight_decay: AdamW's. At 0 it is plain Adam.
        betas: Adam's.
        scheduled: Whether the rate warms up and then falls linearly, or stays constant.
        clip: The largest gradient norm.
        threads: The default for torch on the CPU. `None` leaves it to torch.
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
        # These tensors are too small to gain from more, and the weights depend on the count.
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

TEACHING = {"own_rollouts": 0.5, "soft_targets": 0.3, "progress": 0.5, "routes": "auto"}
"""The defaults of `stitch`'s teacher."""

PRESETS: dict[Preset, dict[str, Any]] = {
    "best": {"word_vectors": "sentence-transformers/all-MiniLM-L6-v2"}
}
"""What each adds to the defaults of `stitch`."""


def defaults_for(
    size: Size,
    agent: str | None,
    method: str = "bc",
    speaker: bool | None = None,
    tokenizer: str | None = None,
) -> dict[str, Any]:
    """The default of each setting that depends on these."""
    defaults = {"size": size, "conditioning": "add", "max_words": MAX_WORDS, **_SIZES[size]}
    defaults["optimiser"] = "adamw"
    if method == "stitch":
        defaults |= TEACHING | ({"agent": "scout", "optimiser": "muon"} if size == "cpu" else {})
    agent = agent or defaults["agent"]
    if method == "stitch" and speaker is None:  # It is on where its gain has been measured.
        speaker = (agent, size, tokenizer or "words") == ("scout", "cpu", "words")
    return (
        defaults
        | {"speaker": speaker}
        # An edge's length gives the dense token away.
        | {"lengths": method != "dense" or "lengths" not in entry_of(agent).takes}
        | dict(getattr(entry_of(agent), size))
        | ({"lengths": True} if method == "stitch" else {})
        | ({"impatience": 0.3} if speaker else {})
        # A speaker's episodes let it train for longer before it overfits.
        | ({"updates": 5500} if speaker and size == "cpu" else {})
    )
