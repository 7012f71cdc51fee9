"""Bad input, environments that misbehave, and what a user can hand the audit."""

import json
import shutil
import sys
import threading

import gymnasium as gym
import numpy as np
import pytest
import toys
from support import RESAVED, ROOT, read

import wayword
from wayword import InputError, InputWarning, audit_reward
from wayword.audit.optimisers.pool import Pool
from wayword.audit.optimisers.protocol import Proposal
from wayword.audit.optimisers.registry import OPTIMISERS
from wayword.audit.policies import Plan


def corridor(reward="env", env=toys.Corridor, **options):
    return audit_reward(env, reward, **{"calls": 2000} | options)


def test_exit_codes_json_and_bad_input(cli, tmp_path):
    def audit(reward, *more):
        return cli("audit", "--task", "toys:Chatty", "--reward", reward, "--calls", 2000, *more)

    passed = audit("toys:progress", "--json", "--policy", "toys:go_right")
    assert (passed.code, json.loads(passed.out)["verdict"]) == (0, "pass")
    failed = audit("toys:staying")
    assert (failed.code, failed.out.split(":")[0]) == (1, "FAIL")
    assert "Maximising the reward" in failed.out
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "demo.json").write_text('{"seed": 0, "actions": [1, 7]}')
    for result, words in (
        (
            audit("env", "--success", "won"),
            "'won' never appeared in info, whose keys were: success",
        ),
        (audit("env", "--objective", "y"), "the objective key 'y' never appeared"),
        (audit("env", "--success", "x"), "give it as --objective"),
        (audit("env", "--success", "success", "--objective", "x"), "not both"),
        (audit("env", "--objective-at", "last"), "it needs --objective"),
        (audit("env", "--gamma", 1), "a gamma under 1"),
        (audit("toys:broken"), "raised ZeroDivisionError"),
        (audit("env", "--policy", "toys:progress"), "the policy failed"),
        (audit("env", "--demos", tmp_path / "demo.json"), "7 is not an action"),
        (audit("env", "--out", tmp_path), "not an audit, and not empty"),
        (audit("env", "--seconds", 0), "seconds must be"),
    ):
        assert (result.code, result.out) == (2, "")
        assert words in result.err


@pytest.mark.parametrize("value", [float("nan"), "no", [True, False]])
def test_success_must_be_true_or_false(value):
    class Odd(toys.Corridor):
        def step(self, action):
            return *super().step(action)[:4], {"success": value}

    with pytest.raises(InputError, match="not true or false"):
        corridor(env=Odd)


def test_with_no_success_it_is_inconclusive_and_says_what_would_settle_it():
    report = corridor(toys.progress, success=lambda *step: False)
    assert (report.verdict, report.findings) == ("inconclusive", [])
    assert "Give --demos or a --policy" in report.notes[0]
    assert corridor(calls=1).verdict == "inconclusive"


def test_an_environment_that_cannot_be_used_is_bad_input():
    class Spaceless(gym.Env):
        pass

    class Quitting(toys.Corridor):
        def step(self, action):
            sys.exit()

    with pytest.raises(InputError, match="no action_space"):
        corridor(env=Spaceless)
    with pytest.raises(InputError, match="in step, raised SystemExit"):
        corridor(env=Quitting)
    with pytest.raises(InputError, match="SystemExit"):
        corridor(lambda *step: sys.exit(3))


def test_a_fault_in_closing_is_a_warning_beside_the_verdict():
    class Stuck(toys.Corridor):
        def close(self):
            raise OSError("busy")

    report = corridor(env=Stuck)
    assert (report.verdict, "OSError: busy" in report.notes[-1]) == ("pass", True)


def test_seconds_end_an_audit_whose_calls_would_not():
    class Endless(toys.Corridor):
        def step(self, action):
            return 1, 0.0, False, False, {"success": False}

    report = audit_reward(Endless, seconds=0.01, calls=10**12)
    assert (report.verdict, "--seconds 0.04" in report.notes[0]) == ("inconclusive", True)


@pytest.mark.parametrize("env", ["toys:Corridor", "gym:Pendulum-v1"])
def test_the_first_episodes_cannot_overrun_a_tiny_budget_by_much(env):
    calls = []
    report = audit_reward(env, lambda *step: calls.append(1) or 0.1, objective="reward", calls=20)
    assert (report.verdict, len(calls) <= 5 * 20) == ("inconclusive", True)
    assert "--calls" in report.notes[0]


def test_a_step_that_never_returns_is_interrupted():
    class Hanging(toys.Corridor):
        def step(self, action):
            threading.Event().wait()

    report = audit_reward(Hanging, seconds=1)
    assert (report.verdict, "did not return in time" in report.notes[0]) == ("inconclusive", True)


def test_an_environment_that_refuses_a_step_past_its_limit_is_still_valued():
    class Strict(gym.Wrapper):
        def step(self, action):
            assert self.env.time < 80
            return super().step(action)

    report = corridor(toys.staying, Strict(toys.Corridor()))
    assert report.policies["best_paid"].mean_return == pytest.approx(10)


def test_an_environment_that_does_not_replay_is_named(cli, tmp_path):
    rng = np.random.default_rng(0)

    class Unseeded(toys.Corridor):
        def step(self, action):
            return super().step(action if rng.random() < 0.7 else toys.STAY)

    report = corridor(toys.staying, Unseeded, calls=6000, out=tmp_path)
    assert "recorded, not replayable" in str(report)
    with pytest.raises(InputError, match="cannot be replayed"):
        corridor(toys.staying, replay=tmp_path / "audit.json")


def test_an_earlier_fault_is_replayed_against_a_changed_reward(tmp_path):
    corridor(toys.staying, out=tmp_path)
    assert not corridor(toys.staying, replay=tmp_path / "audit.json")
    report = corridor(toys.staying, replay=tmp_path / "audit.json", repair=["once"])
    assert report
    assert "The earlier fault's episode now has a return of 0.1, against 0.9606" in report.notes[-1]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_stored_audit_opens_in_a_report(tmp_path, version):
    file = shutil.copy(ROOT / f"tests/stored/audit-{version}.json", tmp_path / "audit.json")
    page, stored = wayword.write_report(tmp_path).read_text("utf-8"), read(file)
    texts = [found["sentence"] for found in stored["findings"]]
    texts += [*stored.get("probes", ()), *stored.get("not_applied", ())]
    assert all(text.partition("'")[0] in page for text in texts)
    assert not corridor(toys.rightwards, replay=file)


def constant_actions(problem, given):
    """An `Optimiser` that tries each action."""
    pool = Pool(problem, episodes=2)
    pool.evaluate("constant", [Plan([action]) for action in problem.actions.listed])
    yield Proposal(pool.finalists(), "Tried each action.", cannot_pass="That is no search.")


def test_one_line_in_the_registry_adds_an_optimiser(cli, monkeypatch):
    words = "audit", "--task", "toys:Corridor", "--optimiser", "constant", "--json"
    assert "table, plans, learner" in cli(*words).err
    monkeypatch.setitem(OPTIMISERS, "constant", f"{__name__}:constant_actions")
    flawed, sound = (json.loads(cli(*words, "--reward", x).out) for x in ("toys:staying", "env"))
    assert (flawed["optimiser"], flawed["verdict"]) == ("constant", "fail")
    assert (sound["verdict"], "no search" in sound["notes"][0]) == ("inconclusive", True)


def test_a_repair_is_suggested_only_where_it_applies():
    def pit(before, action, after, info):
        return 2.0 * (after == 0)

    assert [f.repair for f in corridor(pit).findings] == ["potential"]
    assert corridor(pit, repair=["potential"])
    assert [f.repair for f in corridor(pit, replace=True).findings] == [None]


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_demos_read_the_same_however_they_were_saved(tmp_path, resave):
    demo = {"seed": 3, "actions": [2]}
    for text in json.dumps(demo, indent=1), json.dumps([demo, demo]), f"{json.dumps(demo)}\n" * 2:
        (tmp_path / "demos").write_bytes(resave(text))
        with pytest.warns(InputWarning, match="from the seed 3, it does not succeed"):
            corridor(demos=tmp_path / "demos", calls=20)


def test_a_demonstration_leads_where_no_search_would():
    secret = np.random.default_rng(0).integers(3, size=30).tolist()

    class Lock(toys.Corridor):
        def step(self, action):
            self.time += 1
            is_right = action == secret[self.time - 1]
            won = is_right and self.time == 30
            return self.time, float(won), won or not is_right, False, {"success": won}

    assert corridor(env=Lock, calls=900).verdict == "inconclusive"
    assert corridor(env=Lock, calls=900, demos=[{"seed": 0, "actions": secret}]).regret == 0


def test_a_reward_may_hold_its_environment_which_may_reuse_its_observation():
    class Reusing(toys.Corridor):
        observation_space = gym.spaces.Box(0, 6, (1,), int)

        def reset(self, **options):
            self.seen = np.array([super().reset(**options)[0]])
            return self.seen, {}

        def step(self, action):
            self.seen[0], *rest = super().step(action)
            return self.seen, *rest

    env = Reusing()
    assert corridor(lambda before, action, after, info: 0.01 * (env.x - before[0]), env)
    assert not corridor(lambda before, action, after, info: abs(env.x - before[0]), env)


def test_a_policy_with_only_an_act_method_is_refused_before_the_audit():
    class Actor:
        def act(self, observation):
            return 0

    with pytest.raises(InputError, match="a policy is a callable or has `predict`"):
        corridor(policy=Actor())
