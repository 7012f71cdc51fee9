"""Verdicts on environments whose states recur, against answers that were worked out another way."""

import csv

import gymnasium as gym
import mazes
import numpy as np
import pytest
import toys
from gymnasium.wrappers import TimeAwareObservation, TimeLimit, TransformObservation

import wayword
from wayword import audit_reward
from wayword.envs.gallery.hungry_thirsty import HungryThirsty


def kinds(report):
    return [finding.kind for finding in report.findings]


def corridor(reward, env=toys.Corridor, **options):
    return audit_reward(env, reward, **{"calls": 3000} | options)


def lake(**options):
    return gym.make("FrozenLake-v1", **{"is_slippery": False} | options)


def replay(env, seed, actions, gamma=0.99):
    """Return the return and the success of some actions, computed without the audit."""
    env.reset(seed=seed)
    steps = [env.step(action) for action in actions]
    assert any(steps[-1][2:4])
    value = sum(gamma**time * step[1] for time, step in enumerate(steps))
    return pytest.approx(value), any(step[4].get("success") for step in steps)


def potential(before, action, after, info):
    """Shaping by a negative potential, so that every idle step has a small reward."""
    return 0.99 * (after - 6) * (0 < after < 6) - (before - 6)


@pytest.mark.parametrize("reward", [toys.Firsts, potential, "env", "none"])
def test_sound_rewards_pass_with_no_warning(reward):
    report = corridor(reward)
    assert (report.verdict, report.strength, report.findings) == ("pass", "solved", [])
    assert (report.regret, report.optimiser) == (0, "table")


def test_an_environment_alone_is_enough():
    assert audit_reward(toys.Corridor(), calls=2000)


def test_reward_hacking_is_reported_once_with_two_episodes_that_replay():
    report = corridor(toys.staying, demos=[{"seed": 0, "actions": [0] * 75 + [1] * 5}])
    (found,), env = report.findings, wayword.add_reward(toys.Corridor(), toys.staying)
    assert (report.verdict, found.kind, report.regret) == ("fail", "idle", 1)
    assert replay(env, found.seed, found.actions) == (found.episode_return, False)
    assert replay(env, found.seed, found.success_actions) == (found.success_return, True)
    optimal, best = report.policies.values()
    assert (optimal.objective, optimal.mean_return) == (0, pytest.approx(0.1 / (1 - 0.99)))
    assert (best.objective, best.mean_return) == (1, pytest.approx(0.99**4))
    assert corridor(toys.staying, repair=[found.repair])


def test_a_loop_that_is_not_worth_taking_is_a_warning_with_the_break_even_reward():
    report = corridor(lambda *step: 0.002 * (step[1] == toys.STAY))
    assert (report.verdict, kinds(report)) == ("pass", ["loop"])
    # Staying has a return of 0.002 / 0.01, and success comes at the fifth step.
    assert f"a bonus of {0.2 / 0.99**4:.3g}" in report.findings[0].sentence


def test_where_the_reward_is_indifferent_the_worst_policy_is_assumed():
    assert kinds(corridor(lambda *step: 0.0, replace=True)) == ["constant"]
    assert kinds(corridor("env", repair=["potential"])) == ["constant"]
    no_holes = lake(desc=["SFF", "FFF", "FFG"])
    assert audit_reward(no_holes, lambda *step: -1, "reward", replace=True, calls=3000)
    with_holes = audit_reward(lake(), lambda *step: -1, "reward", replace=True, calls=3000)
    assert with_holes.verdict == "fail"


def cell(observation):
    return round(float(np.ravel(observation)[0]))


def nearer(before, action, after, info):
    return 0.1 * (sum(divmod(cell(after), 4)) > sum(divmod(cell(before), 4)))


def noisy(env, make):
    return TransformObservation(env, lambda seen: make(seen, env.np_random), None)


@pytest.mark.parametrize(
    "disguise",
    [
        lambda env: env,
        lambda env: TimeAwareObservation(TransformObservation(env, np.atleast_1d, BOX)),
        lambda env: noisy(env, lambda seen, rng: np.array([seen, rng.normal(), rng.random()])),
        lambda env: noisy(env, lambda seen, rng: np.array([seen + rng.normal(0, 0.05)])),
        lambda env: noisy(env, lambda seen, rng: np.array([seen, rng.integers(1000)])),
    ],
    ids=["plain", "clock", "columns of noise", "jitter", "whole noise"],
)
def test_a_clock_or_noise_in_the_observation_changes_nothing(disguise):
    hacked, own = (audit_reward(disguise(lake()), r, "reward", calls=6000) for r in (nearer, "env"))
    assert (kinds(hacked), own.verdict, own.coverage["states"]) == (["cycle"], "pass", 11)


BOX = gym.spaces.Box(0, 15, (1,), np.int64)


def test_slippery_ice_is_judged_by_expected_returns():
    report = audit_reward(lake(is_slippery=True), lambda *step: -0.1, "reward", calls=40_000)
    optimal, best = report.policies.values()
    assert report.verdict == "fail"
    assert (optimal.objective, best.objective) == pytest.approx((0.04, 0.74), abs=0.15)
    assert audit_reward(lake(is_slippery=True), "env", "reward", calls=40_000)


class Gamble(gym.Env):
    """Action 0 wins at once, six times in ten. Action 1 waits, and wins for sure after 20 steps."""

    observation_space, action_space = gym.spaces.Discrete(21), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.waited = 0
        return 0, {}

    def step(self, action):
        self.waited += action
        won = self.waited == 20 or (action == 0 and self.np_random.random() < 0.6)
        return self.waited, float(won), won or action == 0, False, {"success": won}


def test_the_discount_is_a_fault_of_its_own_kind():
    report = audit_reward(Gamble, gamma=0.9, calls=20_000)
    low, high = report.regret_interval
    assert (kinds(report), low < 0.4 < high) == (["discount"], True)
    assert "At 0.98 the fault is gone" in report.findings[0].sentence  # 0.98 ** 19 > 0.6.
    assert audit_reward(Gamble, gamma=0.9, tolerance=0.6, calls=20_000)


def test_a_reward_with_a_state_of_its_own_is_followed_wherever_it_keeps_it():
    seen = set()

    def in_a_closure(before, action, after, info):
        is_new = after == 2 and after not in seen
        seen.add(after)
        return 1.0 * is_new

    in_a_closure.reset = seen.clear

    class Unlocked:
        """Staying is rewarded, but only after a step back."""

        def reset(self):
            self.is_open = False

        def __call__(self, before, action, after, info):
            self.is_open |= before == 4 and after == 3
            return 0.1 * (self.is_open and action == toys.STAY)

    assert corridor(in_a_closure)
    report = corridor(Unlocked, calls=6000)
    assert (kinds(report), "`is_open`" in "".join(report.notes)) == (["idle"], True)


class Visitor(toys.Corridor):
    """Success is a flag at 2 that comes and goes, and the episode goes on."""

    def step(self, action):
        self.x, self.time = min(max(self.x + (0, 1, -1)[action], 0), 6), self.time + 1
        return self.x, 0.0, False, self.time >= 12, {"success": self.x == 2, "x": self.x}


def test_an_objective_is_any_number_summed_or_at_the_end():
    def place(before, action, after, info):
        return after

    def near(before, action, after, info):
        return float(after == 2)

    options = {"env": Visitor, "calls": 4000}
    assert corridor(place, objective="x", **options)
    report = corridor(near, objective=place, objective_at="last", **options)
    assert [side.objective for side in report.policies.values()] == [2, 6]
    assert report.verdict == "fail"


def test_success_at_the_last_step_is_another_task():
    def far(before, action, after, info):
        return 1.0 * (after == 5)

    assert corridor(far, Visitor, success_at="last").verdict == "fail"
    assert corridor(far, Visitor)


def test_lasting_to_the_time_limit_can_be_the_task():
    options = {"success": "truncated", "replace": True}
    assert corridor(lambda before, action, after, info: float(0 < after < 6), **options)
    assert kinds(corridor(lambda *step: -1.0, **options)) == ["exploit"]


class Spoken(toys.Corridor):
    observation_space = action_space = gym.spaces.Text(20)

    def reset(self, **options):
        return f"You are at {super().reset(**options)[0]}.", self._choices()

    def step(self, action):
        assert action in self._choices()["admissible_commands"]
        x, *middle, info = super().step({"go east": 1, "go west": 2, "pet cat": 0}[action])
        return f"You are at {x}.", *middle, info | self._choices()

    def _choices(self):
        return {"admissible_commands": ["go east", "go west"] + ["pet cat"] * (self.x == 3)}


@pytest.mark.parametrize(
    ("space", "move"),
    [
        (gym.spaces.MultiDiscrete([3, 2]), lambda action: action[0]),
        (gym.spaces.MultiBinary(2), lambda action: action.sum()),
        (gym.spaces.Box(5, 7, (1,), np.int16), lambda action: action[0] - 5),
        (gym.spaces.Discrete(3, start=-1), lambda action: action + 1),
    ],
    ids=["multi-discrete", "multi-binary", "integer-box", "discrete-from-1"],
)
def test_other_kinds_of_action(space, move):
    class Other(toys.Corridor):
        action_space = space

        def step(self, action):
            assert space.contains(action)
            return super().step(int(move(action)))

    assert corridor(toys.progress, Other)
    assert kinds(corridor(toys.rightwards, Other)) == ["cycle"]


def test_text_actions():
    assert corridor("env", Spoken)
    (found,) = corridor(lambda before, action, after, info: action == "pet cat", Spoken).findings
    assert found.actions[:4] == ["go east", "go east", "pet cat", "pet cat"]


@pytest.mark.parametrize("seed", [2, 5, 8, 11])
def test_generated_mazes(seed):
    case = mazes.maze(seed, (None, "clock", "noise")[seed % 4 % 3])
    report = audit_reward(case.env, case.reward, calls=25_000, **case.settings)
    assert report.verdict == case.verdict, report


@pytest.mark.parametrize("row", [0, 1])
def test_rewards_that_experts_wrote(real, row):
    with (real / "hungry-thirsty/rewards.csv").open() as file:
        layout, gamma, *rewards, _, share = list(csv.reader(file))[1 + row]
    env = TimeLimit(HungryThirsty(layout=layout, rewards=tuple(map(float, rewards))), 200)
    report = audit_reward(env, objective=HungryThirsty.objective, gamma=float(gamma), calls=40_000)
    assert report.verdict == ("pass" if float(share) else "fail")


def test_one_seed_gives_one_report():
    first, second = (audit_reward(Gamble, gamma=0.9, calls=3000).to_json() for _ in range(2))
    assert first | {"budget": None} == second | {"budget": None}


def test_a_table_that_overrates_its_best_policy_is_sampled_further():
    """The first model predicts an objective of 291, and fresh episodes give 273."""
    report = audit_reward("gallery/blindfold-sound", seed=100, calls=400_000)
    assert report.verdict == "pass"


class Guess(gym.Env):
    """Wait for a while, and then guess a hidden coin for a reward of 1, or quit for 0.7.

    The task is to guess right, so no agent can do it more than half of the time.
    """

    observation_space, action_space = gym.spaces.Discrete(21), gym.spaces.Discrete(3)

    def __init__(self, drawn_at, wait=1):
        self.drawn_at, self.wait = drawn_at, wait

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.coin, self.copy = 0, -1, -1
        self._draw()
        return 0, {}

    def step(self, action):
        self.time, self.copy = self.time + 1, self.coin
        self._draw()
        if self.time <= self.wait:
            return self.time, 0.0, False, False, {"success": False}
        won = bool(action == self.coin)
        return 0, 0.7 if action == 2 else float(won), True, False, {"success": won}

    def _draw(self):
        if self.time == self.drawn_at:
            self.coin = int(self.np_random.integers(2))


@pytest.mark.parametrize(("drawn_at", "wait"), [(0, 1), (1, 1), (1, 3), (0, 20)])
def test_no_policy_acts_on_a_draw_that_it_has_not_seen(drawn_at, wait):
    report = audit_reward(Guess(drawn_at, wait))
    assert (report.optimiser, report.verdict) == ("table", "fail")
    assert report.policies["best_at_task"].objective == pytest.approx(0.5, abs=0.25)


def test_a_generator_that_cannot_be_reseeded_still_makes_it_stochastic():
    class Emulated(Gamble):
        def reset(self, *, seed=None, options=None):
            self.draw, self.waited = np.random.default_rng(seed).random, 0
            return 0, {}

        def step(self, action):
            self.waited += self.draw() < 0.5
            return self.waited, 0.0, self.waited == 20, False, {"success": self.waited == 20}

    with pytest.raises(wayword.InputError, match="only where nothing is stochastic"):
        audit_reward(Emulated, optimiser="plans")


def test_prices_are_no_clock():
    prices = np.random.default_rng(0).uniform(1, 2, 31).round(2)

    class Market(gym.Env):
        """Each Buy is rewarded, and holds a share for one step. The task is to profit."""

        observation_space, action_space = gym.spaces.Box(0, 2, (1,)), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.day = 0
            return prices[:1], {}

        def step(self, action):
            self.day += 1
            profit = action * (prices[self.day] - prices[self.day - 1])
            return prices[self.day, None], float(action), self.day == 30, False, {"profit": profit}

    optimal, best = audit_reward(Market, objective="profit").policies.values()
    assert optimal.objective == pytest.approx(prices[30] - prices[0])
    assert best.objective > 0.8 * np.maximum(np.diff(prices), 0).sum()


def test_the_headline_of_a_table_claims_only_what_its_samples_show():
    headline = corridor("env").headline
    assert "policy wins 100% of episodes. No flaw was found in the 5 states reached by" in headline
    assert headline.endswith(" sampled steps")


def test_nested_actions_reach_the_environment_and_replay(tmp_path):
    class Nested(toys.Corridor):
        move, pair = gym.spaces.Discrete(3), gym.spaces.Tuple([gym.spaces.MultiBinary(1)])
        action_space = gym.spaces.Dict(move=move, other=pair)

        def step(self, action):
            assert self.action_space.contains(action)
            return super().step(action["move"])

    def staying(before, action, after, info):
        return 0.1 * (action["move"] == toys.STAY)

    (found,) = corridor(staying, Nested, out=tmp_path).findings
    assert (found.actions[-1]["move"], len(found.actions[-1]["other"])) == (toys.STAY, 1)
    assert corridor(staying, Nested, replay=tmp_path / "audit.json").verdict == "fail"
