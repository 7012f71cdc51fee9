"""The tabular solver, against the tests' own solver and plain iteration."""

import exact
import numpy as np
import pytest

from wayword.common.tabular import TabularMDP

GAMMA = 0.9


def random_mdp(states):
    """Return an MDP with three actions and two outcomes of each, and the same as an exact table."""
    rng, pair = np.random.default_rng(0), np.arange(states * 3).repeat(2)
    mdp = TabularMDP(
        shape=(states, 3),
        pair=pair,
        next_state=rng.integers(states, size=len(pair)),
        terminated=rng.random(len(pair)) < 0.1,
        count=np.tile([1.0, 3.0], states * 3),
        reward=rng.normal(size=len(pair)),
        start=np.full(states, 1 / states),
    )

    def outcomes(state, action):
        for row in np.flatnonzero(pair == 3 * state + action):
            yield mdp.count[row] / 4, mdp.next_state[row], mdp.reward[row], 0, mdp.terminated[row]

    return mdp, exact.tabulate(range(states), outcomes, 3, limit=1)


@pytest.mark.parametrize("states", [10, 150], ids=["dense", "sparse"])
def test_both_solvers_find_the_optimal_policy(states):
    mdp, table = random_mdp(states)
    expected = list(exact.optimal_policy(table, GAMMA).values())
    policy, q = mdp.policy_iteration(mdp.expected_reward, GAMMA, policy=np.zeros(states, int))
    assert policy.tolist() == expected
    assert mdp.value_iteration(mdp.expected_reward, GAMMA, 300) == pytest.approx(q)


@pytest.mark.parametrize("states", [10, 150], ids=["dense", "sparse"])
def test_a_stochastic_policys_values_and_occupancy_give_its_return(states):
    mdp, table = random_mdp(states)
    values = np.zeros(states)
    for _ in range(300):
        values = (table.reward + GAMMA * table.next_value(values)).mean(axis=1)
    assert mdp.evaluate(mdp.uniform_policy, mdp.expected_reward, GAMMA) == pytest.approx(values)
    visits = mdp.occupancy(mdp.uniform_policy, GAMMA)
    assert visits @ table.reward.mean(axis=1) == pytest.approx(values.mean())
