"""Initialise an agent from weights that were trained elsewhere: another run's, or BERT's."""

import re

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from wayword.common.errors import InputError, require
from wayword.common.storage.pretrained import model_file
from wayword.navigation.agents.ensemble import members_of
from wayword.navigation.agents.transformer import LanguageEncoder
from wayword.text.vocabulary import Vocabulary
from wayword.text.wordpiece import WordPieces

VECTORS_BUFFER = "language.words.vectors"
"""The name of the buffer in which the agent `scout` holds its pretrained word vectors."""

_WORD_TABLE = "embeddings.word_embeddings.weight"
_BERT_NAMES = {
    r"^words\.": "embeddings.word_embeddings.",
    r"^positions$": "embeddings.position_embeddings.weight",
    r"^norm\.": "embeddings.LayerNorm.",
    r"^layers\.": "encoder.layer.",
    r"attention\.(query|key|value)\.": r"attention.self.\1.",
    r"attention\.out\.": "attention.output.dense.",
    r"attention\.norm\.": "attention.output.LayerNorm.",
    r"feedforward\.up\.": "intermediate.dense.",
    r"feedforward\.down\.": "output.dense.",
    r"feedforward\.norm\.": "output.LayerNorm.",
}


def copy_weights(parent: nn.Module, agent: nn.Module) -> None:
    """Copy `parent`'s weights into `agent`.

    `agent` may have a larger vocabulary. Its extra words keep their initial embeddings.
    """
    agent_weights = agent.state_dict()
    for name, weight in parent.state_dict().items():
        agent_weights[name][tuple(slice(size) for size in weight.shape)] = weight


def load_bert(agent: nn.Module, model: str) -> None:
    """Start an agent's language encoder from the first layers of a Hugging Face BERT."""
    encoder = getattr(agent, "language", None)
    if not isinstance(encoder, LanguageEncoder):
        raise InputError("--pretrained is for the language encoder of vlnbert or mtvm")
    require(model != "words", "--pretrained needs --tokenizer to name a BERT model or its folder")
    bert, weights = _read_bert(model), {}
    for name, agent_weight in encoder.state_dict().items():
        bert_name = name
        for pattern, replacement in _BERT_NAMES.items():
            bert_name = re.sub(pattern, replacement, bert_name)
        require(
            bert_name in bert, f"{model}: has no {bert_name}; it is not BERT, or has fewer layers"
        )
        weight = bert[bert_name]
        if name == "positions":
            # The agent has no segment embeddings, so add BERT's first one to every position.
            segment = bert["embeddings.token_type_embeddings.weight"][0]
            weight = weight[: len(agent_weight)] + segment
        require(
            weight.shape == agent_weight.shape,
            f"{model}: {bert_name} is {tuple(weight.shape)}, and the agent's is "
            f"{tuple(agent_weight.shape)}; bert-base fits --size paper",
        )
        weights[name] = weight
    encoder.load_state_dict(weights)


def _read_bert(model: str) -> dict[str, Tensor]:
    path = model_file(model, "model.safetensors")
    try:
        tensors = load_file(path)
    except SafetensorError as error:
        raise InputError(f"{path}: cut short or damaged ({error})") from None
    # The original checkpoints call a layer norm's weight and bias gamma and beta.
    return {
        name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias"): t.float()
        for name, t in tensors.items()
    }


def inherited_vectors(parent: nn.Module, vocabulary: Vocabulary, model: str | None) -> Tensor:
    """Return word vectors `[words, width]`: those of `parent`, then one for each new word.

    A new word's vector comes from `model`. With no model it is a random unit vector, which is
    nearly orthogonal to all the others, so that the word matches only itself.
    """
    parent_vectors = members_of(parent)[0].get_buffer(VECTORS_BUFFER)
    new_word_count = len(vocabulary) - len(parent_vectors)
    if model and new_word_count:
        return torch.cat([parent_vectors, word_vectors(model, vocabulary)[len(parent_vectors) :]])
    rng = np.random.default_rng(len(parent_vectors))
    random_vectors = rng.standard_normal((new_word_count, parent_vectors.shape[1]), np.float32)
    return torch.cat([parent_vectors, F.normalize(torch.from_numpy(random_vectors), dim=1)])


def word_vectors(model: str, vocabulary: Vocabulary) -> Tensor:
    """Return unit word vectors `[words, width]` from a BERT's input embeddings.

    A word that the model splits into several pieces gets the normalised mean of their embeddings.
    A word that the model cannot tokenise gets zeros.
    """
    pieces, table = WordPieces.from_pretrained(model), _read_bert(model).get(_WORD_TABLE)
    if table is None or len(table) < len(pieces):
        raise InputError(f"{model}: has no {_WORD_TABLE} that fits its tokenizer; it is not BERT")
    split = [[word] if word in pieces.ids else pieces.split(word) for word in vocabulary.words]
    # Special pieces, such as `[UNK]`, are left out.
    ids = [[pieces.ids[piece] for piece in word if not piece.startswith("[")] for word in split]
    return F.normalize(torch.stack([table[word].sum(dim=0) for word in ids]), dim=1)
