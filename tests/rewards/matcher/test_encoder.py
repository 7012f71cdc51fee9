"""A matcher's sentence encoder: which models work, and that a changed one is detected."""

import shutil

import numpy as np
import pytest
import torch
import transformers
from made_pairs import GAMES, write_pairs
from safetensors.torch import load_file, save_file
from support import read, save

import wayword
from wayword import InputError, MatcherSettings
from wayword.rewards.matcher.trained import load_matcher

SMALL = {"updates": 2, "width": 8, "members": 1, "batch_size": 4, **GAMES}
SENTENCES = ["go left then jump near the rope", "wait"]


@pytest.fixture
def pairs(tmp_path):
    return write_pairs(tmp_path / "pairs", clips=4)


@pytest.fixture
def own(encoder, tmp_path):
    return shutil.copytree(encoder, tmp_path / "encoder")


def train(pairs, encoder, run, **changes):
    settings = MatcherSettings(pairs=pairs, encoder=encoder, **SMALL | changes)
    return wayword.train(settings, run)["weights_sha256"]


def scores(run, sentences=SENTENCES):
    return load_matcher(run).score(np.zeros((1, 0)), np.full((1, 38), 4), sentences)[0].tolist()


def swap_words(folder):
    tokenizer = read(folder / "tokenizer.json")
    ids = tokenizer["model"]["vocab"]
    ids["go"], ids["wait"] = ids["wait"], ids["go"]
    save(folder / "tokenizer.json", tokenizer)


def change_weights(folder):
    weights = load_file(folder / "model.safetensors")
    save_file({key: 2 * value for key, value in weights.items()}, folder / "new.safetensors")
    del weights
    (folder / "new.safetensors").replace(folder / "model.safetensors")


def drop_tokenizer(folder):
    for file in folder.glob("tokenizer*"):
        file.unlink()


def add_a_layer(folder):
    save(folder / "config.json", read(folder / "config.json") | {"num_hidden_layers": 2})


@pytest.mark.parametrize(
    ("spoil", "cause"), [(drop_tokenizer, "tokenizer"), (add_a_layer, "lacks weights")]
)
def test_what_a_folder_lacks_is_not_made_up(pairs, own, tmp_path, spoil, cause):
    train(pairs, own, tmp_path / "cached")
    spoil(own)
    with pytest.raises(InputError, match=cause):
        train(pairs, own, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_same_weights_with_another_tokenizer_get_their_own_vectors(
    pairs, own, tmp_path, monkeypatch
):
    first = train(pairs, own, tmp_path / "first")
    swap_words(own)
    second = train(pairs, own, tmp_path / "second")
    monkeypatch.setenv("WAYWORD_CACHE", str(tmp_path / "empty"))
    assert first != second == train(pairs, shutil.copytree(own, tmp_path / "c"), tmp_path / "third")


@pytest.mark.parametrize("change", [swap_words, change_weights])
def test_an_encoder_that_has_changed_is_refused(pairs, own, tmp_path, cli, change):
    train(pairs, own, tmp_path / "run")
    change(own)
    result = cli("matcher", "eval", tmp_path / "run")
    assert (result.code, "not the one that it was trained with" in result.err) == (2, True)
    (tmp_path / "run/summary.json").unlink()
    with pytest.raises(InputError, match="differs"):
        train(pairs, own, tmp_path / "run")


def test_a_model_from_the_hub_is_kept_at_its_revision(pairs, encoder, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    model, run = tmp_path / "hub/models--some--model", tmp_path / "run"

    def publish(commit):
        (model / "refs").mkdir(parents=True, exist_ok=True)
        (model / "refs/main").write_text(commit)
        return shutil.copytree(encoder, model / "snapshots" / commit)

    publish("a" * 40)
    weights, before = train(pairs, "some/model", run), scores(run)
    change_weights(publish("b" * 40))
    assert scores(run) == before
    (run / "summary.json").unlink()
    assert train(pairs, "some/model", run) == weights != train(pairs, "some/model", tmp_path / "b")


@pytest.mark.parametrize("kind", ["gpt2", "mt5", "bart"])
def test_other_kinds_of_model_serve(pairs, own, tmp_path, kind):
    shape = {"vocab_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "hidden_size": 8}
    shape |= {
        "gpt2": {"bos_token_id": 2, "eos_token_id": 3},
        "mt5": {"d_ff": 8, "d_kv": 4, "num_decoder_layers": 1},
        "bart": {"decoder_layers": 1, "decoder_attention_heads": 2},
    }[kind]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **shape)
    transformers.AutoModel.from_config(config).save_pretrained(own)
    plain = {"tokenizer_class": "PreTrainedTokenizerFast", "padding_side": "left"}
    save(own / "tokenizer_config.json", plain)  # Like GPT-2's, it has no token to pad with.
    train(pairs, own, tmp_path / "run")
    together = scores(tmp_path / "run")
    assert together[0] != together[1]
    assert together == pytest.approx(
        [scores(tmp_path / "run", [s])[0] for s in SENTENCES], abs=2e-4
    )


def reword(pairs, **words):
    text = (pairs / "annotations.txt").read_text("utf-8")
    for old, new in words.items():
        text = text.replace(old, new)
    (pairs / "annotations.txt").write_text(text, "utf-8")


def test_a_script_that_the_encoder_cannot_spell_is_refused(pairs, encoder, tmp_path):
    train(pairs, encoder, tmp_path / "run")
    with pytest.raises(InputError, match="multilingual"):
        scores(tmp_path / "run", ["go left", "向左走"])
    with pytest.raises(InputError, match="over the 32 tokens"):
        scores(tmp_path / "run", ["go " * 31])
    assert len(scores(tmp_path / "run", ["go " * 30])) == 1
    reword(pairs, then="తరువాత", near="దగ్గర", the="ఆ")
    with pytest.raises(InputError, match="multilingual"):
        train(pairs, encoder, tmp_path / "other")


def test_sentences_that_give_sides_in_other_words_get_no_mirror_images(pairs, encoder, tmp_path):
    reword(pairs, left="gem", right="gate")
    assert train(pairs, encoder, tmp_path / "a") == train(
        pairs, encoder, tmp_path / "b", mirror=False
    )
