"""`AgentSpec`, the argument from which every agent is built."""

from dataclasses import dataclass
from typing import Literal

from wayword.navigation.buildings.views import ViewKind
from wayword.text.vocabulary import MAX_WORDS

Conditioning = Literal["add", "concat", "scalar"]


@dataclass(frozen=True)
class AgentSpec:
    """The argument of an agent's constructor. A user's agent may ignore any of its fields.

    Attributes:
        words: The size of the vocabulary.
        views: The kind of views that the agent will see: captions, features or none.
        feature_width: The width of image features, or 0.
        max_words: The most words of an instruction that the agent reads.
        width: The width of the hidden vectors.
        heads: The number of heads in each attention layer.
        language_layers: The number of layers in a transformer's language encoder.
        cross_layers: The number of layers in a transformer's cross-modal encoder, or in `scout`.
        feedforward: The width inside a transformer's feed-forward parts.
        dropout: The dropout rate on the instruction and the views.
        cross_dropout: The dropout rate inside the cross-modal encoder.
        conditioning: How the agent's state takes in the reward token, the number that says how good
            the next action should be. `Condition` describes the ways.
        cues: Whether to use hand-made features: odometry, and word matches with the captions.
        token_scale: The typical magnitude of the reward token. The agent divides the token by this.
        memory: Whether `scout` may choose among the candidates of earlier steps.
        vector_width: The width of the pretrained word vectors that `scout` holds, or 0.
        retraces: Whether the training routes may return to a viewpoint that they have visited.
        lengths: Whether `lstm`, `vlnbert` and `mtvm` see how long each edge is.
    """

    words: int
    views: ViewKind = "captions"
    feature_width: int = 0
    max_words: int = MAX_WORDS
    width: int = 64
    heads: int = 4
    language_layers: int = 2
    cross_layers: int = 2
    feedforward: int = 128
    dropout: float = 0.1
    cross_dropout: float = 0.0
    conditioning: Conditioning = "add"
    cues: bool = True
    token_scale: float = 1.0
    memory: bool = True
    vector_width: int = 0
    retraces: bool = False
    lengths: bool = True
