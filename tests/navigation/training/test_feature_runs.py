"""Which columns of which feature file a run reads, in training and afterwards."""

import numpy as np
import pytest
from support import POINTS, entry, read, save, tiny, write_data_folder, write_features

import wayword
from wayword import Candidate
from wayword.navigation.training.learner import Learner

NUMBERS = np.random.default_rng(0).normal(size=(len(POINTS), 36, 1064)).astype(np.float32)


def write(path, numbers):
    return write_features(path, {("s", v): rows for v, rows in zip(POINTS, numbers, strict=True)})


@pytest.fixture
def data(tmp_path):
    folder = write_data_folder(
        tmp_path / "data", [entry(1, "abcf"), entry(2, "abde")], split="train"
    )
    write(folder / "features/logits.tsv", NUMBERS)
    write(folder / "features/plain.tsv", NUMBERS[..., :64])
    return folder


def test_class_logits_do_not_reach_the_agent(data, tmp_path, cli):
    weights = {
        wayword.train(tiny(data, views=f"{name}.tsv"), tmp_path / name)["weights_sha256"]
        for name in ("logits", "plain")
    }
    assert len(weights) == 1
    assert cli("nav", "eval", tmp_path / "logits", "--split", "train").code == 0
    navigator, ahead = wayword.load(tmp_path / "logits"), [Candidate("b", 1.0, 0.0, 2.0)]
    whole, cut = (
        navigator.start("walk on", "a", 0.0).step(ahead, features=NUMBERS[0, :, :width])
        for width in (1064, 64)
    )
    assert whole == cut


def test_a_run_that_read_the_logits_by_default_goes_on_reading_them(
    data, tmp_path, cli, monkeypatch
):
    settings, run = tiny(data, views="logits.tsv", feature_width=1064), tmp_path / "run"
    expected = wayword.train(settings, tmp_path / "unbroken")["weights_sha256"]
    updates = iter([Learner.update] * 2)
    with monkeypatch.context() as patch:
        patch.setattr(Learner, "update", lambda *arguments: next(updates)(*arguments))
        with pytest.raises(StopIteration):
            wayword.train(settings, run, checkpoint_seconds=0)
    config = read(run / "config.json")
    config["settings"]["feature_width"] = None
    save(run / "config.json", config)

    assert wayword.train(tiny(data, views="logits.tsv"), run)["weights_sha256"] == expected
    assert cli("nav", "eval", run, "--split", "train").code == 0
    wayword.train(tiny(data, views="logits.tsv", init=run), tmp_path / "child")
    assert wayword.load(tmp_path / "child").trained.spec.feature_width == 1064


def test_features_that_have_changed_are_used_only_when_named(data, tmp_path, cli):
    wayword.train(tiny(data, views="plain.tsv"), tmp_path / "run")
    write(data / "features/plain.tsv", NUMBERS[..., 64:128])
    words = ["nav", "eval", tmp_path / "run", "--split", "train"]
    refused = cli(*words)
    assert (refused.code, "name it with --views" in refused.err) == (2, True)
    assert cli(*words, "--views", "plain.tsv").code == 0
