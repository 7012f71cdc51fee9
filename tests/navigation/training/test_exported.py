"""An exported run serves wherever a run's folder does, needs no model, and is never written to."""

import runpy
import shutil
import sys

import pytest
import torch
from support import ROOT, read, tiny

import wayword
from wayword.common.torch.checkpoint import load_checkpoint


@pytest.fixture(scope="module")
def original(houses, tmp_path_factory):
    folder, encoder = tmp_path_factory.mktemp("runs") / "run", ROOT / "tests/stored/encoder"
    wayword.train(tiny(houses, method="stitch", speaker=False, word_vectors=encoder), folder)
    return folder


@pytest.fixture
def exported(original, tmp_path, monkeypatch):
    """An exported run, on a machine without the extra `bert`. The test must leave it unchanged."""
    folder = tmp_path / "exported"
    runpy.run_path(str(ROOT / "agents/export.py"))["export"](original, folder)
    for module in "huggingface_hub", "tokenizers", "transformers":
        monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setenv("WAYWORD_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    yield folder
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before


def test_it_predicts_as_the_original_without_its_optimiser_or_paths(
    original, exported, houses, cli, tmp_path
):
    for name, folder in ("a.json", original), ("b.json", exported):
        flags = "--data", houses, "--split", "val_unseen", "--limit", 20, "--out", name
        assert cli("nav", "predict", folder, *flags).code == 0
    assert read(tmp_path / "a.json") == read(tmp_path / "b.json")
    assert list(load_checkpoint(exported / "checkpoint.safetensors").groups) == ["model"]
    assert read(exported / "config.json")["settings"]["data"] == "houses"


def test_training_into_it_is_refused(exported, houses, cli):
    flags = "--data", houses, "--logs", "random", "--method", "stitch", "--out", exported
    result = cli("nav", "train", *flags)
    assert result.code == 2
    assert f"--init {exported}" in result.err


def test_a_new_calibration_goes_to_the_cache_and_is_used(exported, houses, cli):
    assert wayword.load(exported).trained.calibration().split == "val_seen"
    flags = "--data", houses, "--split", "val_unseen", "--limit", 20
    assert cli("nav", "calibrate", exported, *flags).code == 0
    assert wayword.load(exported).trained.calibration().split == "val_unseen"


def test_init_gives_each_new_word_a_vector_of_its_own_and_resumes(exported, houses, tmp_path):
    data = shutil.copytree(houses, tmp_path / "data", ignore=shutil.ignore_patterns("*val_seen*"))
    text = (data / "R2R_train.json").read_text().replace("Stop", "Halt").replace("Exit", "Quit")
    (data / "R2R_train.json").write_text(text)
    settings = tiny(data, method="stitch", speaker=False, init=exported, updates=1)
    summary = wayword.train(settings, tmp_path / "tuned")
    assert wayword.train(settings, tmp_path / "tuned") == summary
    old, new = (
        wayword.load(folder).trained.agent.language.words.vectors
        for folder in (exported, tmp_path / "tuned")
    )
    assert torch.equal(new[:-2], old)
    assert new[-2:].norm(dim=1).tolist() == pytest.approx([1, 1])
    assert not torch.equal(new[-2], new[-1])


def test_init_on_data_without_captions_says_how_to_fetch_them(exported, houses, cli, tmp_path):
    shutil.copytree(houses, tmp_path / "blind", ignore=shutil.ignore_patterns("captions"))
    flags = "--data", "blind", "--logs", "random", "--method", "stitch", "--out", "tuned"
    result = cli("nav", "train", "--init", exported, *flags)
    assert result.code == 2
    assert "wayword data fetch r2r" in result.err


def test_evaluation_needs_a_data_folder_with_captions(exported, houses, cli, tmp_path):
    # The folder has the name that the exported config records, and must not be taken for the data.
    shutil.copytree(houses, tmp_path / "houses", ignore=shutil.ignore_patterns("captions"))
    for flags, message in ([], "needs --data"), (["--data", "houses"], "has no captions folder"):
        result = cli("nav", "eval", exported, "--split", "val_unseen", *flags)
        assert (result.code, message in result.err) == (2, True)
        assert "wayword data fetch r2r" in result.err


def test_its_report_goes_to_the_working_directory(exported, cli, tmp_path):
    assert cli("report", exported).code == 0
    assert (tmp_path / "exported-report/report.html").is_file()


def test_another_job_cannot_train_into_it(exported, cli):
    flags = "--task", "gym:CartPole-v1", "--reward", "none", "--out", exported
    result = cli("shape", "train", *flags)
    assert (result.code, "read-only" in result.err) == (2, True)
