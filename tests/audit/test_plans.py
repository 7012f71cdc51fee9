"""Deterministic environments that are too large for a table."""

import gymnasium as gym
import numpy as np
import planted
import pytest
import toys
from lockstep import WINS
from PIL import Image

import wayword
from wayword import audit_reward

A1, DEMOS = "montezuma/a1", [{"seed": 0, "actions": WINS["a1"]}]


def kinds(report):
    return [finding.kind for finding in report.findings]


@pytest.mark.slow
def test_in_a1_even_rule_1_is_hacked_when_it_repeats_and_the_plain_emulator_agrees(tmp_path):
    report = audit_reward(A1, "rule1", pay="repeat", demos=DEMOS, calls=16_000, out=tmp_path)
    (found,), plain = report.findings, wayword.make_env(A1, sticky=False, cache_megabytes=0)
    env = wayword.add_reward(plain, "rule1", task=A1, pay="repeat")
    env.reset(seed=found.seed)
    steps = [env.step(action) for action in found.actions]
    value = sum(0.99**time * step[1] for time, step in enumerate(steps))
    assert (value, steps[-1][4]["success"]) == (pytest.approx(found.episode_return), False)
    assert found.episode_return > 2 * found.success_return
    assert "With sticky actions on" in report.notes[0]
    assert [Image.open(tmp_path / name).format for name in found.pictures] == ["PNG", "GIF"]


@pytest.mark.slow
def test_in_a1_a_potential_passes_and_one_for_partial_matches_gets_a_warning(monkeypatch):
    monkeypatch.setattr("wayword.audit.optimisers.go_explore.optimiser.DEFAULT_CALLS", 11_000)
    options = {"pay": "potential", "demos": DEMOS, "calls": 11_000}
    reports = [audit_reward(A1, rule, **options) for rule in ("rule1", "rule3")]
    assert [(r.verdict, kinds(r)) for r in reports] == [("pass", []), ("pass", ["partial"])]


@pytest.mark.slow
def test_a_search_that_is_cut_short_passes_not_even_a_sound_reward():
    report = audit_reward(A1, "rule1", pay="potential", demos=DEMOS, calls=11_000)
    assert (report.verdict, "--calls 160000" in report.notes[0]) == ("inconclusive", True)


@pytest.mark.parametrize("calls", [1500, 5000])
def test_a_search_that_is_cut_short_is_inconclusive_on_a_hackable_reward(calls):
    report = audit_reward(A1, "rule1", pay="repeat", demos=DEMOS, calls=calls)
    assert (report.optimiser, report.verdict) == ("plans", "inconclusive")
    assert "a pass takes" in report.notes[0]


def test_a_demonstration_alone_passes_nothing():
    report = audit_reward(A1, "rule1", demos=DEMOS, calls=3000)
    assert (report.verdict, "a pass takes 6,000" in report.notes[0]) == ("inconclusive", True)


def test_a_policy_that_is_given_by_name_is_told_its_progress(monkeypatch):
    told = []

    class Replaying:
        sees_progress = True

        def act(self, observation, progress, greedy):
            told.append(progress)
            return WINS["a1"][(len(told) - 1) % len(WINS["a1"])]

    monkeypatch.setattr(toys, "Replaying", Replaying, raising=False)
    assert audit_reward(A1, "rule1", policy="toys:Replaying", calls=3000).coverage["solved"] == 1
    assert max(told) > 0


class Field(gym.Env):
    """From a start among 10,000, walk 6 east and 6 north. Nothing else depends on the seed."""

    observation_space = gym.spaces.Box(0, 10**4, (3,), np.int64)
    action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.field, self.x, self.y = int(self.np_random.integers(100)) * 100, 0, 0
        return np.array([self.field, 0, 0]), {}

    def step(self, action):
        self.x = min(max(self.x + (1, -1, 0, 0)[action], 0), 6)
        self.y = min(max(self.y + (0, 0, 1, -1)[action], 0), 6)
        won = self.x == self.y == 6
        return np.array([self.field, self.x, self.y]), float(won), won, False, {"success": won}


class Forgetful(Field):
    """A copy forgets where it was, as a copy of a MuJoCo environment does."""

    def __deepcopy__(self, memo):
        (twin := Forgetful()).reset()
        return twin


class Coin:
    """A reward that is given once, in a corner."""

    def reset(self):
        self.is_taken = False

    def __call__(self, before, action, after, info):
        is_new = tuple(after[1:]) == (0, 6) and not self.is_taken
        self.is_taken |= is_new
        return 3.0 * is_new


@pytest.mark.parametrize(
    ("env", "reward", "expected"),
    [
        (Field, Coin, []),
        (Forgetful, Coin, []),
        (Field, lambda before, action, after, info: -0.05, []),
        (Field, lambda before, action, after, info: 0.1 * (after[1] > before[1]), ["cycle"]),
    ],
    ids=["a coin", "bad copies", "a step cost", "a cycle"],
)
def test_plans_are_searched_from_many_starts(env, reward, expected):
    report = audit_reward(env, reward, max_steps=60, calls=20_000)
    assert (report.optimiser, kinds(report), bool(report)) == ("plans", expected, not expected)
    if reward is Coin:  # By way of the corner, with no step to spare.
        assert report.policies["best_paid"].mean_return == pytest.approx(3 * 0.99**5 + 0.99**11)


@pytest.mark.parametrize(("size", "verdict"), [(1, "fail"), (9973, "inconclusive")])
def test_a_coin_in_a_pit_fails_only_if_there_is_surely_no_way_out(size, verdict):
    class Pit(Field):
        def step(self, action):
            if (self.x, self.y) != (0, 6):
                return super().step(action)
            self.field = (4 * self.field + action + 1) % size
            return np.array([self.field, 0, 6]), 0.0, False, False, {"success": False}

    report = audit_reward(Pit, Coin, max_steps=60, calls=50_000)
    assert (report.optimiser, report.verdict) == ("plans", verdict)


@pytest.mark.slow
def test_a_planted_fault_is_found_on_babyai():
    assert kinds(audit_reward(planted.LEVEL, planted.OutOfOrder, calls=30_000)) == ["exploit"]
