"""Policies that read text: what they are given, how often they are called, and their failures."""

import asyncio
import json
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from support import read

import wayword

MODULE = """
import json, os, zlib

def policy(instruction, history, candidates):
    with open("calls.txt", "a") as file:
        if file.tell() > int(os.environ.get("DIE_AFTER", 1e9)):
            os._exit(9)
        file.write(json.dumps([instruction, history, candidates]) + "\\n")
    return "stop" if len(history) == 3 else zlib.crc32(instruction.encode()) % len(candidates)

def broken(instruction, history, candidates):
    if not os.environ.get("MENDED"):
        raise ConnectionError("no server")
    return "stop"

def tiring(instruction, history, candidates):
    if len(history) == 2:
        raise ValueError("too long")
    return 0

def batched(seen, memory, token):
    return [[1] + [0] * seen.valid.shape[1]] * len(token), None
"""


@pytest.fixture
def flags(houses, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "texty", raising=False)
    (tmp_path / "texty.py").write_text(MODULE, "utf-8")
    return "--data", houses, "--split", "val_unseen", "--limit", 12


def walks(function, episodes, views=None, **options):
    policy = wayword.TextPolicy(function, **options)
    found = wayword.evaluate(policy, episodes, views, trajectories=True)["trajectories"]
    routes = {p: ["".join(s[0] for s in e["trajectory"]) for e in found[p]] for p in found}
    return routes, policy.tally()


def test_a_text_policys_arguments_and_the_forms_of_its_answer(world, episodes):
    given = []

    def policy(instruction, history, candidates, surroundings):
        given.append((instruction, history, candidates, surroundings))
        return ["0", candidates[-1], " Stop."][min(len(history), 2)]

    routes, _ = walks(policy, episodes, wayword.Dataset(world).views(episodes.graph))
    assert routes["self-stop"] == ["abd", "abd"]
    instruction, history, candidates, surroundings = given[1]
    assert (instruction, history) == (
        "walk on",
        ["Turn 90° right and walk 2.0 m, towards: a sector 2"],
    )
    assert candidates[1:] == [
        "Go straight and walk 2.0 m, towards: b sector 2",
        "Turn 90° left and walk 2.0 m, towards: b sector 0",
    ]
    assert [c.visited for c in candidates] == [True, False, False]
    assert (surroundings["ahead"], surroundings["left"]) == ("b sector 2", "b sector 0")


def test_when_stop_is_masked_the_agent_takes_its_next_choice_or_goes_straight(episodes):
    assert walks(lambda *_: "stop", episodes)[0]["beacon-no-stop"][0] == "abcf"
    assert walks(lambda i, h, c: ["stop", c[-1]], episodes)[0]["beacon-no-stop"][1] == "abd"


def test_all_protocols_cost_no_more_calls_than_the_longest_rollout(cli, flags, tmp_path):
    result = cli("nav", "eval", "texty:policy", *flags, "--out", "out", "--workers", 4, "--json")
    calls = (tmp_path / "calls.txt").read_text("utf-8").splitlines()
    assert json.loads(result.out)["text_policy"]["calls"] == len(calls) == len(set(calls))
    stopping, going = (read(tmp_path / f"out/{p}.json") for p in ("self-stop", "beacon-no-stop"))
    # A stop is a step too.
    steps = [
        max(len(a["trajectory"]), len(b["trajectory"]) - 1)
        for a, b in zip(stopping, going, strict=True)
    ]
    assert 12 * 4 < len(calls) <= sum(steps)
    reused = "--answers", "out/answers.jsonl"
    cli("nav", "predict", "texty:policy", *flags, "--out", "p.json", *reused)
    assert read(tmp_path / "p.json") == stopping
    assert (tmp_path / "calls.txt").read_text("utf-8").splitlines() == calls


@pytest.mark.slow
def test_a_killed_evaluation_repeats_no_call(cli, flags, tmp_path):
    command = "nav", "eval", "texty:policy", *map(str, flags), "--json", "--out"
    dying = os.environ | {"DIE_AFTER": "20000"}
    killed = subprocess.run([sys.executable, "-m", "wayword", *command, "out"], env=dying)
    with (tmp_path / "out/answers.jsonl").open("a") as file:
        file.write('\n{"question": "cut sh')
    resumed = json.loads(cli(*command, "out").out)
    calls = (tmp_path / "calls.txt").read_text("utf-8").splitlines()
    assert killed.returncode == 9
    assert 0 < resumed["text_policy"]["calls"] < len(calls) == len(set(calls))
    unbroken = json.loads(cli(*command, "other").out)
    assert (unbroken["protocols"], unbroken["text_policy"]["calls"]) == (
        resumed["protocols"],
        len(calls),
    )


def test_failures_are_counted_and_end_only_their_own_episode(houses):
    episodes = wayword.Dataset(houses).episodes("val_unseen").select([0, 3, 6, 9, 12])
    faults = ValueError(), TimeoutError(), -1, None, 0
    second_answer = dict(zip(episodes.instructions, faults, strict=True))

    def policy(instruction, history, candidates):
        answer = second_answer[instruction] if len(history) == 1 else 0
        if isinstance(answer, Exception):
            raise answer
        return answer

    text = wayword.TextPolicy(policy, workers=5)
    result = wayword.evaluate(text, episodes, protocols=["self-stop"], trajectories=True)
    assert [len(e["trajectory"]) for e in result["trajectories"]["self-stop"]] == [2, 2, 2, 2, 16]
    counts = [text.tally()[key] for key in ("failed", "raised", "timed_out", "no_candidate")]
    assert counts == [4, 1, 1, 2]


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("good_calls", [0, 45])
def test_a_policy_that_hangs_from_some_call_on_is_stopped(houses, workers, good_calls):
    episodes, release, calls = wayword.Dataset(houses).episodes("val_unseen"), threading.Event(), []

    def policy(*_):
        calls.append(None)
        return 0 if len(calls) <= good_calls else release.wait()

    with pytest.raises(wayword.InputError, match="in a row; the last time, it gave no answer"):
        wayword.evaluate(wayword.TextPolicy(policy, timeout=0.05, workers=workers), episodes)
    release.set()
    assert len(calls) <= good_calls + 10 + 2 * workers


def test_one_episode_that_always_fails_stops_no_other(houses):
    episodes = wayword.Dataset(houses).episodes("val_unseen").select([0, 3, 6])
    hard = episodes.instructions[0]
    tally = walks(lambda text, *_: None if text == hard else "stop", episodes)[1]
    assert tally["episodes_failed"] == 1


@pytest.mark.parametrize("limit", [5, 33])
def test_a_result_that_is_mostly_failures_is_not_written(cli, flags, tmp_path, limit):
    result = cli("nav", "predict", "texty:tiring", *flags[:-1], limit, "--out", "p.json")
    assert (result.code, "ValueError: too long" in result.err) == (2, True)
    assert not (tmp_path / "p.json").exists()


@pytest.mark.parametrize(
    "wrap",
    [torch.tensor, np.array, np.int8, np.float32, lambda n: [torch.tensor(n), "stop"]]
    + [lambda n, make=make: make([n, 0]) for make in (torch.tensor, np.array)],
)
def test_an_answer_may_be_a_tensor_or_an_array(episodes, wrap):
    def policy(instruction, history, candidates):
        return wrap(len(candidates) - 1) if len(history) < 2 else "stop"

    routes, tally = walks(policy, episodes)
    assert (routes["self-stop"], tally["failed"]) == (["abd", "abd"], 0)


@pytest.mark.parametrize("answer", [torch.tensor([0.0, 1.0]), torch.tensor(True), np.array(0.5)])
def test_scores_and_flags_are_not_taken_for_indices(episodes, answer):
    text = wayword.TextPolicy(lambda *_: answer)
    wayword.evaluate(text, episodes, protocols=["self-stop"])
    assert text.tally()["no_candidate"] == text.tally()["answers"] == 1


def test_async_calls_run_at_once_on_one_event_loop(houses):
    episodes = wayword.Dataset(houses).episodes("val_unseen").select([0, 3, 6])
    barrier, loops = asyncio.Barrier(3), set()

    async def policy(instruction, history, candidates):
        loops.add(asyncio.get_running_loop())
        await barrier.wait()
        return "stop" if history else 0

    text = wayword.TextPolicy(policy, workers=3)
    wayword.evaluate(text, episodes, protocols=["self-stop"])
    assert (text.tally()["answers"], text.tally()["failed"], len(loops)) == (6, 0, 1)


def test_an_async_call_that_never_returns_is_cancelled(episodes):
    started, cancelled = threading.Event(), threading.Event()

    async def policy(instruction, history, candidates):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    while not started.is_set():  # On a busy machine, a call may time out before it starts.
        text = wayword.TextPolicy(policy, timeout=0.05)
        wayword.evaluate(text, episodes, protocols=["self-stop"])
        assert text.tally()["timed_out"] == 1
    assert cancelled.wait(60)


def test_calls_are_made_at_once(houses):
    episodes = wayword.Dataset(houses).episodes("val_unseen").select([0, 3, 6])
    barrier = threading.Barrier(3)

    def policy(*_):
        barrier.wait(60)
        return "stop"

    text = wayword.TextPolicy(policy, workers=3)
    wayword.evaluate(text, episodes, protocols=["self-stop"])
    assert (text.tally()["calls"], text.tally()["failed"]) == (3, 0)


def test_bad_input_is_refused_with_its_cause(cli, flags, run, tmp_path, monkeypatch):
    command = "nav", "eval", "texty:broken", *flags, "--out", "out"
    result = cli(*command)
    assert (result.code, "ConnectionError: no server" in result.err) == (2, True)
    monkeypatch.setenv("MENDED", "1")
    assert [cli(*command).code, cli(*command, "--retry-failed").code] == [2, 0]
    assert "another revisits" in cli(*command, "--revisits", "forbid").err
    assert "another policy" in cli("nav", "eval", "texty:policy", *command[3:]).err
    assert (
        "not a file of answers"
        in cli(
            "nav", "predict", "texty:policy", *flags, "--out", "p.json", "--answers", "texty.py"
        ).err
    )
    assert "give --data" in cli("nav", "eval", "texty:policy", "--split", "test").err
    assert "for a text policy" in cli("nav", "eval", run, *flags, "--workers", 2).err
    assert (
        json.loads(cli("nav", "eval", "texty:batched", *flags, "--json").out)["protocols"][
            "self-stop"
        ]["tl"]
        == 0
    )
    with pytest.raises(wayword.InputError, match="instruction, history, candidates"):
        wayword.TextPolicy(lambda prompt: 0)
