import numpy as np
import pytest
from scipy.special import softmax

from wayword.ppo.theory.claims import GAMMA, GOOD_RATE, check_claims, corridor
from wayword.ppo.theory.goal_task import TERMINAL, GoalTask
from wayword.rewards.repairs.chain import stepwise
from wayword.rewards.settings import RewardSettings


def random_task(rng, states=6, actions=3):
    next_state = rng.integers(TERMINAL, states, (states, actions))
    success = (next_state == TERMINAL) & (rng.random(next_state.shape) < 0.6)
    task = GoalTask(next_state, success, success.astype(float), np.arange(states))
    return task, rng.choice([0, 0, 0, 0.5, 1], (states, actions, 2))


def softmax_return(task, logits, gamma):
    return task.mdp.evaluate(softmax(logits, axis=1), task.reward, gamma)[0]


def test_a_potential_keeps_every_optimal_action_where_repeat_changes_them():
    rng, changed = np.random.default_rng(0), {"potential": 0, "repeat": 0}
    for _ in range(25):
        (task, matches), order = random_task(rng), rng.choice(["strict", "any"]).item()
        for pay in changed:
            settings = RewardSettings(pay=pay, order=order, gamma=0.8, alpha=3.0)
            shaped = task.shaped(matches, stepwise(settings, 1, 2))
            expected = task.mdp.optimal_actions(0.8)[1][shaped.unshaped_state]
            same = shaped.mdp.optimal_actions(0.8)[1] == expected
            changed[pay] += not same.all()
    assert changed["potential"] == 0
    assert changed["repeat"] > 20


def test_the_gradient_is_the_slope_of_the_return():
    task, rng = corridor("once", 0.5), np.random.default_rng(0)
    logits, direction = rng.normal(size=(2, *task.next_state.shape))
    above, below = (softmax_return(task, logits + h * direction, GAMMA) for h in (1e-5, -1e-5))
    slope = (task.policy_gradient(logits, GAMMA) * direction).sum()
    assert (above - below) / 2e-5 == pytest.approx(slope, rel=1e-6)


def test_worked_values():
    # Win, lose or go round again, each a third of the time.
    success = np.array([[True, False, False]])
    task = GoalTask(
        np.array([[TERMINAL, TERMINAL, 0]]), success, success.astype(float), np.zeros(1, dtype=int)
    )
    assert task.success_rate(np.full((1, 3), 1 / 3)) == pytest.approx(0.5)
    assert softmax_return(task, np.zeros((1, 3)), 0.5) == pytest.approx(0.4)


def test_updates_rise_with_the_reward_for_partial_matches(cli, tmp_path):
    found = check_claims()
    assert found.optimal_success == pytest.approx(
        {"potential": 1, "once": 1, "repeat": 0}, abs=1e-6
    )
    updates = [len(rates) - 1 for rates in found.curves.values()]
    assert (np.diff(updates) > 0).all()
    assert all(rates[-1] >= GOOD_RATE for rates in found.curves.values())
    result = cli("shape", "theory", "--out", tmp_path / "theory.png")
    assert str(updates[-1]) in result.out
    assert (tmp_path / "theory.png").is_file()
