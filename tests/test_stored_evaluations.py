"""The answers, evaluation and calibration that version 0.2.0 wrote open, and are used whole."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT, entry, read, write_data_folder

STORED = ROOT / "tests/stored"
SPLIT = "--data", "data", "--split", "val"


@pytest.fixture(autouse=True)
def _as_they_were_made(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "answers-1", tmp_path / "here"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "stored_policy", raising=False)
    Path("stored_policy.txt").rename("stored_policy.py")
    paths = [entry(1, "abcf", ["straight"]), entry(2, "abde", ["bend"]), entry(3, "edbc", ["back"])]
    write_data_folder(Path("data"), paths)


def test_answers(cli):
    command = "nav", "predict", "stored_policy:policy", *SPLIT, "--out"
    assert "are finished" in cli(*command, "predicted-1.json", "--limit", 2).err
    again = cli(*command, "p.json", "--limit", 2, "--answers", "predicted-1.json.answers.jsonl")
    assert "7 answers: 7 stored earlier, and 0 calls" in again.err
    assert "ConnectionError: no server" in again.err
    assert read(Path("p.json")) == read(Path("predicted-1.json"))
    assert "7 stored earlier, and 4 calls" in cli(*command, "predicted-1.json").err


def test_an_evaluation(cli, monkeypatch):
    out = shutil.copytree(STORED / "evaluation-1", Path("out"))
    command = "nav", "eval", "stored_policy:policy", *SPLIT, "--out", out, "--json", "--max-moves"
    assert "another max_moves" in cli(*command, 5).err
    assert "lose 1 of them" in cli(*command, 4, "--limit", 1).err
    assert "are finished" in cli(*command, 4, "--limit", 2).err
    again = json.loads(cli(*command, 4, "--limit", 2, "--answers", out / "answers.jsonl").out)
    stored = read(STORED / "evaluation-1/scores.json")
    assert again.pop("text_policy").items() >= (stored.pop("text_policy") | {"calls": 0}).items()
    for protocol, scores in stored["protocols"].items():
        assert again["protocols"][protocol] == pytest.approx(scores)
    monkeypatch.setenv("MENDED", "1")
    tally = json.loads(cli(*command, 4, "--retry-failed").out)["text_policy"]
    assert (tally["stored"], tally["failed"], len(read(out / "self-stop.json"))) == (7, 0, 3)


def test_a_calibration(cli):
    run = shutil.copytree(STORED / "run-1-scout", Path("run"))
    shutil.copy(STORED / "calibration-1.json", run / "calibration.json")
    assert cli("nav", "predict", run, *SPLIT, "--out", "p.json").code == 0
    chances = [each["chance_of_success"] for each in read(Path("p.json"))]
    assert chances == pytest.approx([0.606, 0.3751, 0.2079], abs=1e-3)
