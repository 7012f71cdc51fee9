"""Stored answers are not reused after the policy changes, and no result is replaced by less."""

import json
import shutil
import sys
from functools import partial
from pathlib import Path

import pytest
from support import entry, read, save, write_data_folder

import wayword

MODULE = """
import os
from pathlib import Path

MODEL = os.environ.get("MODEL", "small")

def policy(instruction, history, candidates):
    with open("calls.txt", "a") as file:
        file.write(".")
    return "stop" if len(history) == int(Path("prompt.txt").read_text()) else len(candidates) - 1
"""
WRITERS = [("eval", "out", "out/self-stop.json"), ("predict", "p.json", "p.json")]


@pytest.fixture
def nav(cli, tmp_path, monkeypatch):
    """Run a command as a new process would, and add the number of `calls` that it made."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    write_data_folder(tmp_path / "data", [entry(n, "abcf", [f"walk {n}"]) for n in range(4)])
    Path("asker.py").write_text(MODULE), Path("prompt.txt").write_text("1")

    def call(command, *flags, agent="asker:policy"):
        monkeypatch.delitem(sys.modules, "asker", raising=False)
        Path("calls.txt").write_text("")
        result = cli("nav", command, agent, "--data", "data", "--split", "val", *flags)
        result.calls = len(Path("calls.txt").read_text())
        return result

    return call


@pytest.mark.parametrize(("command", "out", "file"), WRITERS)
def test_a_finished_result_is_not_made_again_from_its_answers(nav, command, out, file):
    first = nav(command, "--out", out)
    Path("prompt.txt").write_text("2")
    before = Path(file).rename("kept.json").read_text()
    for flags in (), ("--limit", 99):
        refused = nav(command, "--out", out, *flags)
        assert (refused.code, "are finished" in refused.err, refused.calls) == (2, True, 0)
    (answers,) = Path().rglob("*answers.jsonl")
    for flags in ("--answers", answers), ("--retry-failed",):
        asked = nav(command, "--out", out, *flags)
        assert (asked.code, asked.calls, Path(file).read_text()) == (0, 0, before)
        assert f"{first.calls} stored earlier, and 0 calls" in asked.err
    answers.unlink()
    assert nav(command, "--out", out).code == 0
    assert [len(each["trajectory"]) for each in read(Path(file))] == [3] * 4


@pytest.mark.parametrize(("command", "out", "file"), WRITERS)
def test_a_limit_may_grow_with_the_same_model_and_never_shrink(
    nav, monkeypatch, command, out, file
):
    first = nav(command, "--out", out, "--limit", 1)
    second = nav(command, "--out", out, "--limit", 3)
    assert f"{first.calls} stored earlier, and {2 * first.calls} calls" in second.err
    assert nav(command, "--out", out, "--limit", 2, "--retry-failed").code == 2
    monkeypatch.setenv("MODEL", "large")
    refused = nav(command, "--out", out)
    assert (refused.code, "MODEL changed" in refused.err) == (2, True)
    assert len(read(Path(file))) == 3
    kept = nav(command, "--out", out, "--retry-failed")
    assert (kept.code, kept.calls, "MODEL changed" in kept.err) == (0, first.calls, True)


def ask(instruction, history, candidates, model):
    return "stop"


class Client:
    def __init__(self, model):
        self.model, self.calls = model, 0

    def __call__(self, instruction, history, candidates):
        self.calls += 1
        return "stop"


@pytest.mark.parametrize(
    "make",
    [
        lambda model: partial(ask, model=model),
        lambda model: lambda *given: ask(*given, model),
        lambda model: Client(model).__call__,
        Client,
    ],
)
def test_in_python_another_model_is_refused(episodes, tmp_path, make):
    def calls(model):
        text = wayword.TextPolicy(make(model), answers=tmp_path / "answers.jsonl")
        wayword.evaluate(text, episodes, protocols=["self-stop"])
        return text.tally()["calls"], text.tally()["stored"]

    assert [calls("small"), calls("small")] == [(1, 0), (0, 1)]
    with pytest.raises(wayword.InputError, match="model changed"):
        calls("large")


def test_a_runs_evaluation_keeps_its_episodes_protocols_and_data(cli, run, houses, tmp_path):
    data, out = shutil.copytree(houses, tmp_path / "data"), tmp_path / "out"
    command = "nav", "eval", run, "--split", "val_unseen", "--out", out, "--limit"
    assert cli(*command, 3, "--beacon-token").code == 0
    assert cli(*command, 4, "--beacon-token", "--data", data).code == 0
    before = read(out / "scores.json")
    assert "lose 1 of them" in cli(*command, 3, "--beacon-token").err
    assert "give --beacon-token" in cli(*command, 4).err
    split = read(data / "R2R_val_unseen.json")
    split[0]["instructions"][0] = "Exit the kitchen."
    save(data / "R2R_val_unseen.json", split)
    assert "another data" in cli(*command, 4, "--beacon-token", "--data", data).err
    assert read(out / "scores.json") == before


@pytest.mark.parametrize("table", ["rows.csv", "rows.json", "rows.jsonl"])
def test_a_file_loses_episodes_only_by_force(nav, table):
    nav("predict", "--out", "all.json"), nav("predict", "--out", "two.json", "--limit", 2)
    flags = "--partial", "--per-episode", table
    assert [nav("score", *flags, agent=name).code for name in ("two.json", "all.json")] == [0, 0]
    refused = nav("score", *flags, agent="two.json")
    assert (refused.code, "2 would be lost (2_0, 3_0)" in refused.err) == (2, True)
    assert json.loads(nav("score", *flags, "--force", "--json", agent="two.json").out)["episodes"]
    assert "3_0" not in Path(table).read_text()
    smaller = nav("predict", "--out", "all.json", "--limit", 1, "--retry-failed", "--force")
    assert (smaller.code, len(read(Path("all.json")))) == (0, 1)
