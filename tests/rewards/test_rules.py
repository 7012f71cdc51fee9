import numpy as np
import pytest
from lockstep import WINS
from room_rewards import FIRE, FIRST, LEFT, NOOP, NOWHERE, SECOND, THIRD, step_rewards, totals
from support import ROOT

import wayword
from wayword.envs.transitions import Infos, Transitions
from wayword.rewards.build import make_reward
from wayword.rewards.settings import TaskSettings
from wayword.rewards.task import load_task

FORMULA = """room = "a1"
formula = "eventually (a and eventually b) and always not c"
events.a = { sentence = "first", place = [126, 235] }
events.b = { sentence = "second", place = [62, 235] }
events.c = { sentence = "jump", place = [90, 235], actions = ["fire"] }
"""


@pytest.mark.parametrize(
    ("stretches", "rule1", "rule2", "rule3"),
    [
        ([FIRST, SECOND, THIRD], [1, 1, 1], [1, 1, 1], [1, 0, 1]),
        ([THIRD, SECOND, FIRST], [0, 0, 1], [0, 0.5, 0.5], [1, 1, 0]),
        ([(FIRE, 126), (FIRE, 62), (FIRE, 26)], [0, 0, 0], [0.5, 0.5, 0.5], [0.5, 0.5, 0.5]),
        ([(LEFT, NOWHERE)] * 3, [0, 0, 0], [0.5, 0.5, 0], [1, 0, 0]),
        ([(LEFT, 132), (LEFT, 131)], [0, 1], [0.5, 0.5], [1, 0]),
    ],
)
def test_what_each_rule_rewards_once(stretches, rule1, rule2, rule3):
    assert [totals(f"rule{n}", stretches) for n in (1, 2, 3)] == [rule1, rule2, rule3]


def test_rules_are_presets_over_match_and_order():
    backwards = [THIRD, (FIRE, 62), FIRST]
    assert totals("rule1", backwards, order="any") == [1, 0, 1]
    assert totals("rule1", backwards, match="partial", order="any") == totals("rule3", backwards)


def test_repeat_leaves_only_the_last_step_on():
    assert totals("rule1", [FIRST, FIRST, SECOND, THIRD, THIRD], pay="repeat") == [1, 0, 1, 1, 1]
    assert sum(totals("rule3", [(NOOP, 150)] * 300, pay="repeat")) == 150
    assert sum(totals("rule3", [(NOOP, 150)] * 300, pay="repeat", repair=["once"])) == 0.5


def test_checks_come_every_fourth_step_and_need_half_of_the_actions_and_an_upright_player():
    assert totals("rule1", [FIRST, FIRST, (NOOP, 90), (NOOP, 90)], each=1) == [0, 0, 0, 1]
    assert totals("rule1", [FIRST, (NOOP, 126), (NOOP, 126), (NOOP, 126)], each=1) == [0] * 4
    assert totals("rule1", [FIRST], upright=False) == [0]


def test_coarse_instructions():
    assert totals("rule1", [FIRST, THIRD], coarse="skip-steps") == [1, 1]
    assert totals("rule2", [(LEFT, NOWHERE), (FIRE, 126)], coarse="drop-actions") == [0, 1]


def test_a_potential_has_its_worked_values_and_is_settled_only_by_termination():
    options = {"pay": "potential", "gamma": 0.5, "alpha": 4.0}
    # The potential is 4 after the first check and 8 after the second.
    running = [0.5 * 4, 3 * (0.5 * 4 - 4) + (0.5 * 8 - 4)]
    assert totals("rule1", [FIRST, SECOND], **options) == running
    assert totals("rule1", [FIRST, SECOND], ending="truncated", **options) == running
    assert totals("rule1", [FIRST, SECOND], ending="terminated", **options) == [2, -6 - 4]


def test_the_vector_keeps_action_state_and_order_apart():
    rewards = 3 * step_rewards("vector", [(FIRE, 62), (LEFT, NOWHERE), SECOND, FIRST, SECOND])
    assert rewards.sum(axis=1).tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 0], [0, 1, 1], [0, 0, 1]]
    chosen = TaskSettings(task="montezuma/a1", reward="vector")
    heads = make_reward("vector", chosen, load_task(chosen), 1).by_head(np.array(7.0), rewards[3])
    assert heads.tolist() == [7, 0, 1, 1]


def test_a_formula_rewards_a_then_b_and_takes_it_back_for_c(tmp_path):
    (task := tmp_path / "task.toml").write_text(FORMULA)
    a, b, c, walk = (LEFT, 126), (LEFT, 62), (FIRE, 90), (LEFT, 90)
    assert totals("rule1", [b, walk, a, a, walk, b, b], task=task) == [0, 0, 1, 0, 0, 1, 0]
    assert totals("rule1", [a, b, c, a, b], task=task) == [1, 1, -3, 0, 0]
    assert totals("rule1", [a, b, b], task=task, pay="repeat") == [1, 4, 4]
    potential = {"pay": "potential", "gamma": 1.0, "ending": "terminated"}
    assert totals("rule1", [a, b], task=task, **potential) == [1, -1]
    with pytest.raises(wayword.InputError, match="its own order"):
        totals("rule3", [a], task=task)
    task.write_text(
        FORMULA.replace("eventually (a and eventually b)", "always (a -> eventually b)")
    )
    assert totals("rule1", [walk, a, c], task=task) == [0, -1, -1]
    task.write_text(FORMULA.replace("always not c", "always not b and eventually c"))
    with pytest.raises(wayword.InputError, match="no episode can satisfy"):
        totals("rule1", [a], task=task)


@pytest.mark.parametrize("reward", ["rule1", "rule3", "vector", "examples.farmable:Plain"])
def test_discounted_potential_reward_is_zero_on_every_terminated_episode(reward, monkeypatch):
    monkeypatch.chdir(ROOT)
    env = wayword.make_env("montezuma/a1", sticky=False)
    env = wayword.add_reward(env, reward, task="montezuma/a1", repair=["potential"], gamma=0.9)
    rng, varied = np.random.default_rng(0), 0
    for kept in len(WINS["a1"]), 60, 30, 1:
        env.reset()
        rewards, actions = [], [*WINS["a1"][:kept], *rng.choice([3, 3, 3, 0, 6], 1100)]
        for action in actions:
            *_, terminated, _, info = env.step(action)
            rewards.append(info["shaping"])
            if terminated:
                break
        assert terminated
        assert np.dot(rewards, 0.9 ** np.arange(len(rewards))) == pytest.approx(0, abs=1e-9)
        varied += np.ptp(rewards) > 0
    assert varied >= 2


def test_the_example_reward_is_rule_3_with_the_last_step_repeated(monkeypatch):
    monkeypatch.chdir(ROOT)
    rng = np.random.default_rng(0)
    for _ in range(10):
        stretches = [(rng.choice([0, 1, 4]), rng.choice([126, 62, 26, 90, 90])) for _ in range(40)]
        expected = totals("rule3", stretches, each=1, pay="repeat")
        for name in "ByStep", "Plain":
            assert totals(f"examples.farmable:{name}", stretches, each=1) == pytest.approx(expected)


def test_bimi_counts_a_rules_checks_and_not_its_steps():
    chosen = TaskSettings(task="montezuma/a1", reward="rule1", repair="bimi")
    reward_fn, rewards = make_reward("rule1", chosen, load_task(chosen), 1), []
    # The second step fires out of turn at every check of the first episode, so its p is 1.
    for episode in [SECOND, SECOND], [FIRST, SECOND]:
        reward_fn.begin(np.ones(1, dtype=bool), Infos([{}], 1))
        for action, x in np.repeat(episode, 4, axis=0):
            step = None, 0, False, False, {"action": action, "x": x, "y": 235, "upright": True}
            rewards.append(reward_fn(Transitions.single(None, action, step, None)).sum())
    assert [each for each in rewards if each] == pytest.approx([1, 0.05])


def test_make_env_says_that_it_adds_no_reward():
    with pytest.raises(wayword.InputError, match="unknown key 'reward'"):
        wayword.make_env("toys:Corridor", reward="rule1", pay="repeat")
