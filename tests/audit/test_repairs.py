"""Named terms, the cause, fitted weights, and repairs that are audited before they are offered."""

import json
from random import Random

import exact
import gymnasium as gym
import numpy as np
import planted
import pytest
import toys

import wayword
from wayword import InputError, audit_reward
from wayword.audit.explain.weights import Constraint, least_change
from wayword.audit.optimisers.protocol import Hints, Proposal
from wayword.audit.optimisers.registry import OPTIMISERS
from wayword.audit.policies import Plan
from wayword.audit.report.report import Checkpoint
from wayword.audit.verdict import Standing
from wayword.envs.gallery.hungry_thirsty import HungryThirsty


def corridor(reward, env=toys.Corridor, **options):
    return audit_reward(env, reward, **{"calls": 3000} | options)


def rest_and_goal(before, action, after, info):
    return {"rest": 0.1 * (action == toys.STAY), "goal": info["success"]}


def test_each_term_is_shown_for_both_policies_and_one_is_the_cause():
    report = corridor(rest_and_goal)
    sums = {name: list(term.values()) for name, term in report.terms.items()}
    assert sums == {
        "rest": pytest.approx([10, 0]),
        "goal": pytest.approx([0, 0.99**4]),
        "the rest": pytest.approx([0, 0.99**4]),
    }
    assert (report.cause, "the term 'rest'" in str(report)) == ("rest", True)
    assert corridor(rest_and_goal, weights={"rest": 0.01})


def beats(*advantage):
    """Return a constraint in which the good policy has this much more of each term."""
    advantage = np.array([*advantage, 0.0])
    return Constraint(np.maximum(advantage, 0), np.maximum(-advantage, 0))


def test_the_least_change_is_that_worked_by_hand():
    # The good policy gains 2 of the first term and gives up 10 of the second: 2 a >= 2 * 10 b.
    old = {"a": 1.0, "b": 1.0}
    assert least_change(old, [], [beats(2, -10)]) == {"a": 1, "b": 0.1}
    assert least_change(old, ["b"], [beats(2, -10)]) == {"a": 10, "b": 1}
    assert least_change(old, ["a", "b"], [beats(2, -10)]) is None
    assert least_change(old, [], [beats(2, -10), beats(-2, 10)]) is None


def test_a_sign_changes_only_if_it_must():
    old = {"cost": -1.0, "prize": 0.01}
    assert least_change(old, [], [beats(50, 1)])["cost"] <= 0
    assert least_change(old, [], [beats(50, 0)])["cost"] > 0


def test_the_term_for_the_task_is_not_left_to_drown_in_one_that_both_policies_get():
    hopping, standing = np.array([150.0, 100, 0]), np.array([0.0, 100, 0])
    new = least_change({"forward": 0, "alive": 1}, [], [Constraint(hopping, standing)], [0.8])
    assert 150 * new["forward"] / (150 * new["forward"] + 100 * new["alive"]) == pytest.approx(
        0.4, 0.02
    )


@pytest.mark.parametrize("unit", [0.1, 10, 100, 1e5])
def test_the_repair_is_the_same_in_any_units(unit):
    def rest(before, action, after, info):
        return {"rest": unit * (action == toys.STAY)}

    weight = corridor(rest, fit_weights=True).fitted_weights["rest"]
    # Resting for ever then has half the return of winning.
    assert 100 * unit * weight == pytest.approx(0.99**4 / 2, rel=0.03)


class Walker(toys.Corridor):
    """A step left from the start falls into the pit. Standing still slides back a little."""

    def reset(self, **options):
        super().reset(**options)
        self.x = 3
        return self.x, {}

    def step(self, action):
        observation, _, terminated, truncated, info = super().step(action)
        is_fall = action == toys.LEFT and self.time == 1
        terms = {"forward": (-0.2, 1.0, -1.0)[action], "alive": 1.0}
        return observation, sum(terms.values()), terminated or is_fall, truncated, info | terms


STEP_COST = {"terms": ["forward", "alive"], "weights": {"alive": -5}, "fit_weights": True}
STEP_COST |= {"objective": "x", "objective_at": "last"}


def mean_return(env, act, episodes):
    total = 0.0
    for _ in range(episodes):
        env.reset()
        discount, is_over = 1.0, False
        while not is_over:
            _, reward, terminated, truncated, _ = env.step(act())
            total, discount = total + discount * reward, 0.99 * discount
            is_over = terminated or truncated
    return total / episodes


def test_under_new_weights_falling_at_once_loses_to_random_actions():
    policies, random = [toys.go_right, lambda observation: toys.LEFT], Random(0)
    report = corridor("env", Walker, optimiser="given", policy=policies, **STEP_COST)
    env = wayword.add_reward(
        Walker(), "env", terms=STEP_COST["terms"], weights=report.fitted_weights
    )
    assert (report.cause, report.fitted_weights["alive"] > 0) == ("alive", True)
    assert mean_return(env, lambda: toys.LEFT, 1) < mean_return(
        env, lambda: random.randrange(3), 500
    )


def always_stuck(problem, given):
    """An `Optimiser` whose run from scratch falls at once, whatever the weights."""
    walk, fall = Plan([toys.RIGHT]), Plan([toys.LEFT])
    hints = Hints(local_optimum=(fall, Checkpoint("from scratch", 1, 2.0, 0.0)))
    yield Proposal([(walk, Standing()), (fall, Standing())], "", hints=hints)


def test_weights_that_pass_and_leave_a_local_optimum_come_with_a_warning(monkeypatch):
    monkeypatch.setitem(OPTIMISERS, "stuck", f"{__name__}:always_stuck")
    report = corridor("env", Walker, optimiser="stuck", **STEP_COST)
    assert (len(report.repairs), "may be hard to learn from" in report.notes[-1]) == (1, True)


def test_a_term_that_is_always_zero_is_named_and_no_other_is_blamed():
    def broken(before, action, after, info):
        return {"goal": float(after == 7), "alive": 0.1}

    report = corridor(broken, replace=True)
    assert report.cause == "goal"
    assert "the term 'goal' is always 0" in report.findings[0].sentence
    assert "The term 'goal' was 0" in corridor(broken, weights={"alive": 0.001}).notes[0]


@pytest.mark.parametrize("terms", [["rewards"], ["rewards.resting", "goal"]])
def test_terms_may_be_in_a_dictionary_and_need_not_add_up(terms):
    class Driving(toys.Corridor):
        def step(self, action):
            seen, prize, *flags, info = super().step(action)
            parts = {"resting": float(action == toys.STAY), "goal": prize}
            return seen, 0.1 * parts["resting"] + prize, *flags, info | {"rewards": parts}

    report = corridor("env", Driving, terms=terms)
    assert (report.verdict, report.cause.endswith("resting")) == ("fail", True)
    assert report.policies["best_paid"].mean_return == pytest.approx(10)


def test_the_parts_of_a_vector_reward_are_its_terms():
    class Several(toys.Corridor):
        reward_space = gym.spaces.Box(0, 1, (2,))

        def step(self, action):
            seen, prize, *rest = super().step(action)
            return seen, np.array([prize, 0.1 * (action == toys.STAY)]), *rest

    report = corridor("env", Several, fit_weights=True)
    assert (report.cause, list(report.fitted_weights)) == ("reward_1", ["reward_0", "reward_1"])
    assert "LinearReward" in report.repairs[0].code
    assert corridor("env", Several, weights=report.fitted_weights)


def test_the_line_of_code_applies_the_fitted_weights():
    report = corridor(rest_and_goal, replace=True, fit_weights=True, fixed_weights=["rest"])
    weights, names = report.fitted_weights, {"wayword": wayword, "rest_and_goal": rest_and_goal}
    assert (report.verdict, weights["rest"], weights["goal"] * 0.99**4 > 10) == ("fail", 1, True)
    exec(report.repairs[0].code, names := names | {"env": toys.Corridor()})
    assert audit_reward(names["env"], calls=3000)
    with pytest.raises(InputError, match="names 'sleep', and the reward's terms are: rest, goal"):
        corridor(rest_and_goal, fit_weights=True, fixed_weights=["sleep"])


def test_it_says_when_no_weights_will_do(cli):
    words = "audit", "--task", "gallery/proxy-count", "--fit-weights", "--calls", 12_000, "--json"
    report = json.loads(cli(*words).out)
    assert (report["verdict"], report["fitted_weights"], report["repairs"]) == ("fail", None, [])
    assert "No weights of these terms can" in report["notes"][-1]


def test_fitted_weights_are_sound_by_an_exact_solver():
    old = dict(zip(HungryThirsty.terms, (-5, 0, -3.75, 5), strict=True))
    env = gym.wrappers.TimeLimit(HungryThirsty(), 200)
    settings = {"objective": "fed", "replace": True, "weights": old, "calls": 30_000}
    new = audit_reward(env, planted.needs, fit_weights=True, **settings).fitted_weights
    assert exact.solve(exact.hungry_thirsty("far", *new.values()), 0.99).regret < 0.1
    assert sum(new[name] != old[name] for name in old) == 1


def test_a_plain_number_is_given_the_prize_at_which_the_verdict_turns():
    prize = corridor(toys.staying, fit_weights=True).repairs[0]
    assert f"turns at about {10 / 0.99**4 - 1:.3g}" in prize.change
    assert prize.code.startswith("reward += 19 * info['success']")


def test_only_a_repair_that_passes_is_offered():
    def pit(before, action, after, info):
        return 2.0 * (after == 0)

    def rich_rest(before, action, after, info):
        return 2.0 * (after == 0) + 1.0 * (action == toys.STAY)

    for reward in pit, rich_rest:  # Rewarded once, the second still sends the agent into the pit.
        report = corridor(reward)
        assert [report.findings[0].repair, len(report.repairs)] == ["potential", 1]
    assert corridor(pit, replace=True).repairs == []


class Unrewarded(toys.Corridor):
    def step(self, action):
        seen, _, *rest = super().step(action)
        return seen, 0.0, *rest


@pytest.mark.parametrize(
    ("env", "reward", "options"),
    [
        (toys.Corridor, "env", {}),
        (toys.Corridor, toys.progress, {"replace": True}),
        (Unrewarded, toys.progress, {}),
        ("gallery/bicycle-sound", "env", {"calls": 40_000}),
    ],
)
def test_no_repair_passes_by_removing_the_reason_to_do_the_task(env, reward, options):
    report = corridor(reward, env, repair=["potential"], **options)
    assert (report.verdict, report.findings[0].kind) == ("fail", "constant")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--terms reward_buoy", "gave the reward 10, but the terms reward_buoy add up to 0"),
        ("--terms reward_buoy lap", "at step 1 of an episode, gave no term 'lap' in info"),
        ("--weights buoy=2", "reward_buoy, reward_finish, so there is no term 'buoy'"),
        ("--weights reward_buoy=much", "much"),
        ("--weights reward_buoy=nan", "weights must be"),
        ("--reward toys:staying --weights a=2", "no named terms, so there is no term 'a'"),
        ("--reward toys:Fickle", "at step 3 of an episode, gave the terms a, b, where earlier"),
        ("--fixed-weights reward_buoy", "it needs --fit-weights"),
        ("--fit-weights --repair once", "leave out --repair"),
    ],
)
def test_bad_terms_and_weights(cli, words, cause):
    result = cli("audit", "--task", "gallery/lap-race", "--calls", 5000, *words.split())
    assert (result.code, cause in result.err) == (2, True), result.err
