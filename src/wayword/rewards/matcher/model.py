"""The network of a matcher, which scores whether a sentence describes a clip.

It has an encoder for the sentence, an encoder for the clip, and a head that compares them.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wayword.common.torch.ensemble import Ensemble
from wayword.rewards.matcher.autoencoder import FrameEncoder
from wayword.rewards.matcher.pairs import BUTTONS
from wayword.rewards.matcher.pictures import SIZE
from wayword.rewards.matcher.settings import MatcherSettings

_HEADS = 4
_ACTION_BINS = 6
_ACTION_FEATURES = 36
"""The number of action features in each time bin.

Each of 6 inputs (5 buttons and the no-op) has 3 statistics over the bin, and 3 over the whole clip.
"""


class Text(NamedTuple):
    """Tokens `[N, L, width]`, and a mask `[N, L]` that is false for padding."""

    tokens: Tensor
    mask: Tensor

    def select(self, rows: Tensor) -> "Text":
        """Return the sentences at the given indices, which may repeat."""
        return Text(self.tokens.index_select(0, rows), self.mask.index_select(0, rows))

    def mean(self) -> Tensor:
        """Return the mean of each sentence's unpadded tokens, `[N, width]`."""
        return (self.tokens * self.mask[..., None]).sum(dim=1) / self.mask.sum(dim=1, keepdim=True)


class MatcherEnsemble(Ensemble["MatchModel"]):
    """An ensemble of `MatchModel`s, whose logits are averaged."""

    def __init__(self, settings: MatcherSettings, text_width: int, frame_width: int) -> None:
        count = settings.members or 1
        members = (MatchModel(settings, text_width, frame_width) for _ in range(count))
        super().__init__(members, "models")

    def encode_text(self, vectors: Tensor, mask: Tensor) -> list[Text]:
        """Encode sentences with each member of the ensemble."""
        return [member.encode_text(vectors, mask) for member in self]

    def forward(
        self, texts: list[Text], clips: tuple[Tensor | None, Tensor], sentence: Tensor, clip: Tensor
    ) -> Tensor:
        """Return logits `[P]` for `P` pairs. `clips` holds the frame features and the actions."""
        pairs = zip(self, texts, strict=True)
        return self.mean(
            member(text, member.encode_clips(*clips), sentence, clip) for member, text in pairs
        )


class MatchModel(nn.Module):
    """Encode each sentence and each clip once, and then score any pairs of them.

    `settings` must come from `MatcherSettings.completed`. `text_width` and `frame_width` are the
    widths of the input vectors of a token and of a frame.
    """

    def __init__(self, settings: MatcherSettings, text_width: int, frame_width: int) -> None:
        super().__init__()
        self.settings, width = settings, settings.width
        self.words = nn.Sequential(
            nn.LayerNorm(text_width, elementwise_affine=False),
            nn.Dropout(settings.dropout),
            nn.Linear(text_width, width),
            nn.GELU(),
            nn.Dropout(settings.dropout),
            nn.Linear(width, width),
        )
        self.along = _PositionEmbedding(width)
        self.encoder = FrameEncoder() if settings.frames and not settings.pretrain else None
        inputs = frame_width * (1 + settings.differences)
        self.frames = _SequenceEncoder(inputs, width, settings.dropout) if settings.frames else None
        # For each action: whether it presses fire, up, right, left, down, or nothing.
        pressed = [[key in buttons for key in "FURLD"] + [not buttons] for buttons in BUTTONS]
        self.pressed = nn.Buffer(torch.tensor(pressed, dtype=torch.float32), persistent=False)
        self.actions = (
            _SequenceEncoder(_ACTION_FEATURES, width, settings.dropout)
            if settings.actions
            else None
        )
        self.head = GatedHead(width) if settings.head == "gated" else CosineHead(width)

    def encode_text(self, vectors: Tensor, mask: Tensor) -> Text:
        """Encode sentences from the sentence encoder's vectors `[N, L, text_width]`."""
        if self.settings.control == "clip-only":
            vectors, mask = torch.zeros_like(vectors[:, :1]), mask[:, :1]
        vectors, mask = vectors.to(self.pressed), mask.to(self.pressed.device)
        position = (mask.cumsum(dim=1) - 0.5).to(vectors) / mask.sum(dim=1, keepdim=True)
        return Text(self.words(vectors) + self.along(position), mask)

    def encode_clips(self, features: Tensor | None, actions: Tensor) -> Tensor:
        """Encode `features[N, frames, ...]` and `actions[N, A]` as tokens `[N, T, width]`."""
        parts = []
        if self.frames is not None and features is not None:
            parts.append(self.frames(self._frame_inputs(features.to(self.pressed))))
        if self.actions is not None:
            pressed = self.pressed[actions.to(self.pressed.device)]
            parts.append(self.actions(_action_features(pressed)))
        times = [(torch.arange(part.shape[1]).to(part) + 0.5) / part.shape[1] for part in parts]
        tokens: Tensor = torch.cat(parts, dim=1) + self.along(torch.cat(times))
        # The text-only control experiment hides the clip, by zeroing its tokens.
        return tokens * (self.settings.control != "text-only")

    def forward(self, text: Text, clips: Tensor, sentence: Tensor, clip: Tensor) -> Tensor:
        """Return logits `[P]` that sentence `sentence[i]` describes clip `clip[i]`."""
        sentence, clip = sentence.to(clips.device), clip.to(clips.device)
        logits: Tensor = self.head(text.select(sentence), clips.index_select(0, clip))
        return logits

    def _frame_inputs(self, features: Tensor) -> Tensor:
        if self.encoder is not None:
            pictures, objects = features[..., : 3 * SIZE**2], features[..., 3 * SIZE**2 :]
            code = self.encoder(pictures.reshape(-1, 3, SIZE, SIZE))
            features = torch.cat([code.view(*features.shape[:2], -1), objects], dim=2)
        if not self.settings.differences:
            return features
        return torch.cat([features, features.diff(dim=1, prepend=features[:, :1])], dim=2)


def _action_features(pressed: Tensor) -> Tensor:
    """Summarise button presses `[N, A, 6]` as features `[N, _ACTION_BINS, _ACTION_FEATURES]`.

    The statistics are the share of the time that a button is held, whether it is held at all, and
    the number of presses. The square root of the share is used, because people mention a brief
    press as readily as a long one.
    """
    held = pressed.mT
    press_starts = held.diff(dim=2, prepend=torch.zeros_like(held[..., :1])).relu()
    parts = []
    for bins in _ACTION_BINS, 1:
        fraction, count = (F.adaptive_avg_pool1d(series, bins) for series in (held, press_starts))
        statistics = (
            2 * fraction.sqrt(),
            (fraction > 0).to(fraction),
            (count * held.shape[2] / bins).log1p(),
        )
        parts += [statistic.expand(-1, -1, _ACTION_BINS) for statistic in statistics]
    return torch.cat(parts, dim=1).mT


class _PositionEmbedding(nn.Module):
    """Embed the position, from 0 to 1, of a word in its sentence or of a frame in its clip."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.embed = nn.Linear(3, width, bias=False)

    def forward(self, fraction: Tensor) -> Tensor:
        waves = torch.cos(torch.pi * fraction[..., None] * torch.arange(1, 4).to(fraction))
        embedded: Tensor = self.embed(waves)
        return embedded


class _SequenceEncoder(nn.Module):
    """Embed a sequence with an MLP and a residual bidirectional LSTM."""

    def __init__(self, inputs: int, width: int, dropout: float) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            nn.Linear(inputs, 2 * width),
            nn.GELU(),
            nn.Dropout(dropout),
            nn.Linear(2 * width, width),
        )
        self.lstm = nn.LSTM(width, width // 2, batch_first=True, bidirectional=True)
        self.norm = nn.LayerNorm(width)

    def forward(self, sequence: Tensor) -> Tensor:
        embedded = self.embed(sequence)
        tokens: Tensor = self.norm(embedded + self.lstm(embedded)[0])
        return tokens


class GatedHead(nn.Module):
    """Flamingo's GATED XATTN-DENSE block (Alayrac et al. 2022), and a binary classifier.

    The words attend to the clip, and then pass through a feed-forward layer. Each of the two
    results is scaled by a tanh gate and added to the words' vectors.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.keys_and_values = nn.Linear(width, 2 * width)
        self.dense = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width)
        )
        # Flamingo's gates start at 0 to protect its pretrained layers. There are none here, so the
        # gates start open.
        self.gates = nn.Parameter(torch.ones(2))
        self.classify = nn.Sequential(nn.Linear(3 * width, width), nn.GELU(), nn.Linear(width, 1))

    def forward(self, text: Text, clips: Tensor) -> Tensor:
        """Return logits `[P]`, where logit `i` is for sentence `i` and clip `i`."""
        parts = self.query(text.tokens), *self.keys_and_values(clips).chunk(2, dim=2)
        query, key, value = (part.unflatten(2, (_HEADS, -1)).transpose(1, 2) for part in parts)
        attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        attention_gate, dense_gate = self.gates.tanh()
        tokens = text.tokens + attention_gate * attended
        tokens = tokens + dense_gate * self.dense(tokens)
        word_features = Text(torch.cat([tokens, text.tokens * attended], dim=2), text.mask)
        pooled_product = text.mean() * clips.mean(dim=1)
        logits: Tensor = self.classify(torch.cat([word_features.mean(), pooled_product], dim=1))
        return logits[:, 0]


class CosineHead(nn.Module):
    """The cosine of one vector for the sentence and one for the clip, scaled and shifted."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.text, self.clip = (
            nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
            for _ in range(2)
        )
        self.scale_and_shift = nn.Parameter(torch.tensor([1.0, -0.3]))

    def forward(self, text: Text, clips: Tensor) -> Tensor:
        """Return logits `[P]`, where logit `i` is for sentence `i` and clip `i`."""
        cosine = F.cosine_similarity(self.text(text.mean()), self.clip(clips.mean(dim=1)))
        scale, shift = 10 * self.scale_and_shift
        logits: Tensor = scale * cosine + shift
        return logits
