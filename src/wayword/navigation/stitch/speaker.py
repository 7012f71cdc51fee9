"""A speaker (Fried et al. 2018): a model that writes an instruction for a route.

Shapes are for `B` routes of `T` steps, and `L` words. The route is seen through image features, or
through a caption for each of the 8 directions at a viewpoint.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import rnn

from wayword.navigation.agents import features
from wayword.navigation.agents.observation_encoder import gather_action
from wayword.navigation.agents.protocol import select_rows
from wayword.navigation.agents.steps import Steps
from wayword.text.vocabulary import PAD, SPECIAL

SPECIAL_WORDS = len(SPECIAL)
"""The number of special tokens, which have the lowest ids. `[PAD]` doubles as the end token."""

_UNKNOWN, _START = SPECIAL.index("[UNK]"), SPECIAL.index("[CLS]")

# The speaker is small so that it trains in minutes on one core.
_WIDTH, _WORD_WIDTH, _VIEW_WIDTH = 128, 64, 48
_DROPOUT, _CAPTION_DROPOUT = 0.25, 0.2

_TEMPERATURE, _TOP_K = 0.7, 20
"""Top-k sampling at this temperature gives varied instructions, without unlikely words."""

_COMPACT_EVERY = 6
"""Finished instructions are dropped from the batch at this interval, in words. Dropping them after
every word would be slower, because it copies the batch."""

LstmStates = list[tuple[Tensor, Tensor]]
"""The hidden state and the cell state of each of the decoder's two LSTMs."""


class EncodedRoute(NamedTuple):
    """The encoder's output for `B` routes of `T` steps.

    Attributes:
        values: `[B, T, width]`: the attention's values.
        keys: `[B, T, width]`: the attention's keys.
        padding: `[B, 1, T]`: a large negative number past a route's end.
        copy_logits: `[B, T, output words]`: what attending to a step adds to each word's logit. It
            grows with how strongly the step's captions mention the word.
    """

    values: Tensor
    keys: Tensor
    padding: Tensor
    copy_logits: Tensor


class Speaker(nn.Module):
    """A BiLSTM over the steps, and two LSTMs over the words with attention between them.

    A copy mechanism raises the logits of the words that occur in the attended step's captions. The
    speaker can therefore name the landmarks of a route that no instruction described.

    Args:
        output_words: The ids of the words that the speaker may generate, special tokens first.
        words: The size of the vocabulary.
        feature_width: The width of the image features, or 0.
    """

    def __init__(self, output_words: Tensor, words: int, feature_width: int) -> None:
        super().__init__()
        output_size = len(output_words)
        output_index = torch.full((words,), _UNKNOWN)
        output_index[output_words] = torch.arange(output_size)
        self.spoken = nn.Buffer(output_words)  # Maps an output index to a word id.
        self.local = nn.Buffer(output_index)  # Maps a word id to an output index.
        self.captions = nn.Parameter(0.5 * torch.randn(words, _VIEW_WIDTH))
        self.place = nn.Linear(2 * features.DIRECTION_WIDTH + features.ODOMETRY_WIDTH, _WIDTH)
        self.view = nn.Linear(feature_width or features.SIDES * _VIEW_WIDTH, _WIDTH, bias=False)
        self.steps = nn.LSTM(_WIDTH, _WIDTH // 2, batch_first=True, bidirectional=True)
        self.embed = nn.Embedding(output_size, _WORD_WIDTH)
        self.lower = nn.LSTM(_WORD_WIDTH, _WIDTH, batch_first=True)
        self.query, self.key = nn.Linear(_WIDTH, _WIDTH), nn.Linear(_WIDTH, _WIDTH)
        self.upper = nn.LSTM(2 * _WIDTH, _WIDTH, batch_first=True)
        self.out = nn.Sequential(nn.Linear(2 * _WIDTH, 96), nn.Tanh(), nn.Linear(96, output_size))
        self.gate, self.copying = nn.Linear(2 * _WIDTH, 1), nn.Parameter(torch.ones(output_size))
        self.dropout = nn.Dropout(_DROPOUT)

    def loss(self, steps: Steps, actions: Tensor) -> Tensor:
        """Return the mean cross-entropy of `steps.words`, for routes that take `actions[B, T]`."""
        words = self.local[F.pad(steps.words, (0, 1), value=PAD)]
        logits, _ = self._decode(words[:, :-1], self._encode(steps, actions), None)
        is_word = words[:, :-1] != PAD
        return F.cross_entropy(logits[is_word], words[:, 1:][is_word])

    @torch.no_grad()
    def generate(self, steps: Steps, actions: Tensor, max_length: int) -> Tensor:
        """Sample an instruction for each route, a word at a time, as ids `[B, max_length]`."""
        route = self._encode(steps, actions)
        unfinished = torch.arange(len(actions), device=actions.device)
        generated = unfinished.new_full((len(unfinished), max_length), PAD)
        word = unfinished.new_full((len(unfinished), 1), _START)
        states = None
        for position in range(max_length):
            logits, states = self._decode(word, route, states)
            logits[:, 0, _UNKNOWN:SPECIAL_WORDS] = -1e4  # Forbid the special words except `[PAD]`.
            top_logits, index = logits[:, 0].topk(min(_TOP_K, len(self.spoken)))
            choice = torch.multinomial((top_logits / _TEMPERATURE).softmax(dim=1), 1)
            word = index.gather(1, choice) * (word != PAD)  # A finished instruction stays finished.
            generated[unfinished, position] = word[:, 0]
            if (position + 1) % _COMPACT_EVERY == 0:
                if not len(kept := word[:, 0].nonzero()[:, 0]):
                    break
                unfinished, word, route = select_rows((unfinished, word, route), kept)
                states = [(hidden[:, kept], cell[:, kept]) for hidden, cell in states]
        return self.spoken[generated]

    def _encode(self, steps: Steps, actions: Tensor) -> EncodedRoute:
        is_step, action = actions >= 0, actions.clamp(min=0)

        def taken(values: Tensor) -> Tensor:
            """Select, at each step, the values of the action that was taken."""
            index = action.view(*action.shape, *[1] * (values.ndim - 2))
            return values.take_along_dim(index, dim=2)[:, :, 0]

        directions = features.directions(steps)
        all_directions = (directions * steps.allowed[..., None]).sum(dim=2) / 5
        geometry = taken(directions), taken(features.odometry(steps)), all_directions
        embedded = self.place(torch.cat(geometry, dim=2))
        mentions = embedded.new_zeros(*action.shape, len(self.spoken))
        if steps.captions is not None:
            side_weights = taken(features.side_weights(steps))
            dropout = _CAPTION_DROPOUT if self.training else 0.0
            sectors = features.mean_caption_vectors(steps.captions, self.captions, dropout)
            sides = 3 * (side_weights @ sectors).flatten(2)
            embedded = embedded + self.view(self.dropout(sides))
            ahead, all_round = side_weights[:, :, 0], side_weights[:, :, -1]
            weights = (ahead + 2 * all_round)[..., None].expand_as(steps.captions)
            mentions.scatter_add_(2, self.local[steps.captions].flatten(2), weights.flatten(2))
            mentions[..., :SPECIAL_WORDS] = 0
        if steps.features is not None:
            chosen_view = gather_action(F.pad(steps.features, (0, 0, 1, 0)), action)
            embedded = embedded + self.view(self.dropout(chosen_view))
        embedded = embedded.relu()
        lengths = is_step.sum(dim=1).cpu()
        packed = rnn.pack_padded_sequence(embedded, lengths, batch_first=True, enforce_sorted=False)
        encoded, _ = rnn.pad_packed_sequence(
            self.steps(packed)[0], batch_first=True, total_length=is_step.shape[1]
        )
        values = embedded + encoded
        padding = torch.where(is_step, 0.0, -1e4)[:, None]
        keys = self.key(values) / _WIDTH**0.5
        copy_logits = (1 - (-mentions).exp()) * (3 * self.copying)
        return EncodedRoute(values, keys, padding, copy_logits)

    def _decode(
        self, words: Tensor, route: EncodedRoute, states: LstmStates | None
    ) -> tuple[Tensor, LstmStates]:
        """Return the logits of the word after each of `words[B, L]`, and the LSTMs' states."""
        lower_state, upper_state = states or (None, None)
        lower, lower_state = self.lower(self.dropout(self.embed(words)), lower_state)
        attention = torch.baddbmm(route.padding, self.query(lower), route.keys.mT).softmax(dim=2)
        attended = attention @ route.values
        upper, upper_state = self.upper(torch.cat([lower, attended], dim=2), upper_state)
        combined = torch.cat([upper, attended], dim=2)
        copy_attention = attention * self.gate(combined).sigmoid()
        copy_logits = copy_attention @ route.copy_logits
        return self.out(self.dropout(combined)) + copy_logits, [lower_state, upper_state]
