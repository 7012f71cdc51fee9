"""The defaults of `stitch`, its preset, and where `return` starts, for new runs and stored ones."""

import shutil

import pytest
from support import entry, read, save, tiny, write_data_folder

import wayword
from wayword import InputError, TrainSettings
from wayword.common.runs.folder import RunFolder
from wayword.navigation.evaluation.runs import evaluate_run
from wayword.navigation.evaluation.settings import EvalSettings

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def completed(**given):
    return TrainSettings(**{"data": ".", "logs": "random", "method": "stitch"} | given).completed()


@pytest.fixture
def data(tmp_path):
    entries = [entry(0, "abcf"), entry(1, "abd")]
    return write_data_folder(tmp_path / "data", entries, split="train")


def test_the_default_has_a_speaker_and_best_is_only_its_flags():
    default = completed()
    assert (default.speaker, default.updates, default.word_vectors) == (True, 5500, None)
    for other in {"speaker": False}, {"tokenizer": "bert"}, {"agent": "lstm"}:
        without = completed(**other)
        assert (without.speaker, without.impatience) == (False, None)
        assert without.completed() == without
    assert completed(preset="best") == completed(word_vectors=MODEL)
    assert completed(preset="best", word_vectors="none") == default
    with pytest.raises(InputError, match="--preset best is for --method stitch"):
        completed(preset="best", method="bc")


def test_best_without_its_model_fails_before_training(cli, data, tmp_path, monkeypatch):
    def offline(*arguments, **keywords):
        raise OSError

    monkeypatch.setattr(pytest.importorskip("huggingface_hub"), "hf_hub_download", offline)
    flags = "--logs", "random", "--method", "stitch", "--preset", "best", "--out", tmp_path / "run"
    result = cli("nav", "train", "--data", data, *flags)
    assert (result.code, MODEL in result.err, (tmp_path / "run").exists()) == (2, True, False)


def test_a_run_that_is_older_than_the_defaults_keeps_its_own(data, tmp_path):
    run, command = tmp_path / "run", tiny(data, method="stitch")
    first = wayword.train(tiny(data, method="stitch", speaker=False, routes="shortest"), run)
    with pytest.raises(InputError, match="speaker is False there and True here"):
        wayword.train(command, run)

    config = read(run / "config.json")
    config["settings"]["speaker"] = None
    del config["settings"]["routes"], config["settings"]["preset"]
    save(run / "config.json", config)
    assert wayword.load(run).policy.impatience == 0
    (run / "checkpoint.safetensors").unlink()
    assert wayword.train(command, run)["weights_sha256"] == first["weights_sha256"]


def starts(run):
    return [wayword.load(run, return_start=at).policy.start_return for at in ("longest", "mean")]


def test_return_starts_from_the_reference_paths_or_else_the_logged_goals(data, tmp_path):
    wayword.train(tiny(data, logs="random", method="return"), tmp_path / "run")
    log = wayword.make_log(wayword.Dataset(data).episodes("train"), "random")
    wayword.write_log(log, tmp_path / "log.parquet")
    (data / "R2R_train.json").unlink()
    assert starts(tmp_path / "run") == [7, 5.5]
    wayword.train(tiny(data, logs=tmp_path / "log.parquet", method="return"), tmp_path / "bare")
    assert starts(tmp_path / "bare") == pytest.approx([7, (7 + 8**0.5) / 2])


def test_an_old_run_that_stored_its_walks_lengths_starts_from_the_reference_paths(data, tmp_path):
    wayword.train(tiny(data, logs="random", method="return"), run := tmp_path / "run")
    description = RunFolder(run).description() | {"return_starts": {"longest": 56, "mean": 30}}
    RunFolder(run).write_description(description | {"format": 1})
    assert starts(run) == [7, 5.5]
    moved = shutil.move(data, tmp_path / "moved")
    assert evaluate_run(run, EvalSettings(split="train", data=moved))["return_metres"] == 7
    with pytest.warns(wayword.InputWarning, match="training split cannot be read"):
        assert starts(run) == [56, 30]
