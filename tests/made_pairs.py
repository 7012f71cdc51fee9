"""A made-up atari-lang folder, and a tiny sentence encoder that needs no download."""

import random

import torch

WORDS = "go left right up down jump wait then the ladder rope skull past near laser gate gem"
MOVES = {"go left": 4, "go right": 3, "go up": 2, "go down": 5, "jump": 1, "wait": 0}
GAMES = {"test_games": ("4",), "validation_games": ("3",)}


def write_encoder(folder, kind="bert"):
    """Write a random BERT or T5, whose vectors only tell words apart."""
    import transformers
    from tokenizers import BertWordPieceTokenizer

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS.split()]
    torch.manual_seed(0)
    if kind == "bert":
        shape = {"hidden_size": 32, "intermediate_size": 8, "num_attention_heads": 2}
        shape |= {"num_hidden_layers": 1, "max_position_embeddings": 32}
        model = transformers.BertModel(transformers.BertConfig(vocab_size=len(pieces), **shape))
    else:
        shape = {"d_model": 32, "d_kv": 8, "d_ff": 8, "num_layers": 1, "num_heads": 2}
        model = transformers.T5EncoderModel(transformers.T5Config(vocab_size=len(pieces), **shape))
    model.save_pretrained(folder)
    words = BertWordPieceTokenizer({piece: number for number, piece in enumerate(pieces)})
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words._tokenizer)
    tokenizer.pad_token = "[PAD]"
    tokenizer.save_pretrained(folder)
    return str(folder)


def write_pairs(folder, clips=60):
    """Write five games of two-move clips, each with a sentence that names them in order."""
    rng, sentences, actions = random.Random(0), [], []
    for game in range(5):
        for clip in range(clips):
            moves, thing = rng.sample(sorted(MOVES), 2), rng.choice(["ladder", "rope", "skull"])
            taken = " ".join(str(MOVES[move]) for move in moves for _ in range(75))
            actions.append(f"{game}/clip_{clip}.mp4  {taken}")
            sentence = f"{moves[0]} then {moves[1]} near the {thing}"
            sentences.append(f"{game}/{50 * clip}-{50 * clip + 150}.mp4\t{sentence}")
    folder.mkdir(parents=True)
    (folder / "action_labels.txt").write_text("\n".join(actions) + "\n", "utf-8")
    (folder / "annotations.txt").write_text("\n".join(sentences) + "\n", "utf-8")
    return folder
