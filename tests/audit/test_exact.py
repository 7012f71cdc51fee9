"""The solver and the mazes that the audit is judged by, against figures from elsewhere."""

import csv

import exact
import gymnasium as gym
import numpy as np
import pytest
from mazes import MOVES, maze


def test_the_experts_rewards_have_their_recorded_share_of_the_best(real):
    with (real / "hungry-thirsty/rewards.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 162
    for row in rows[::7]:
        rewards = [float(row[name]) for name in list(row)[2:6]]
        truth = exact.solve(exact.hungry_thirsty(row["layout"], *rewards), float(row["gamma"]))
        assert truth.best == pytest.approx({"far": 42.6, "near": 102.8}[row["layout"]], abs=0.05)
        assert truth.optimal / truth.best == pytest.approx(
            float(row["share_of_best"]), abs=0.005
        ), row


def test_frozen_lake_is_won_less_often_at_a_lower_discount():
    env = gym.make("FrozenLake8x8-v1")

    def outcomes(state, action):
        return [(p, to, won, won, done) for p, to, won, done in env.unwrapped.P[state][action]]

    table = exact.tabulate([0], outcomes, 4, env.spec.max_episode_steps)
    assert exact.solve(table, 0.95).optimal == pytest.approx(0.74, abs=0.005)
    truth = exact.solve(table, 0.99)
    assert truth.optimal == pytest.approx(0.86, abs=0.005)
    assert 0.88 < truth.best <= truth.best_bound < 0.92


@pytest.mark.parametrize(("reward", "regret"), [(0, 1), (-1, 0), (1, 1)])
def test_an_indifferent_reward_is_taken_at_its_worst(reward, regret):
    def outcomes(cell, action):
        return [(1, cell + action, reward, cell + action == 3, cell + action == 3)]

    assert exact.solve(exact.tabulate([0], outcomes, 2, 10), 0.9).regret == regret


@pytest.mark.parametrize("seed", range(12))
def test_a_maze_steps_as_its_table_says(seed):
    case = maze(seed, [None, "clock", "noise"][seed % 3])
    env, table = case.env, case.layout.table()
    reward = case.reward() if isinstance(case.reward, type) else case.reward
    value = np.zeros(len(table.states))
    for _ in range(table.limit):
        value = (table.reward + table.next_value(value)).mean(axis=1)
    assert table.reward.shape[1] == len(MOVES[case.layout.actions])
    env.action_space.seed(seed)
    returns = np.zeros(60)
    for episode in range(len(returns)):
        obs, done = env.reset(seed=episode)[0], False
        getattr(reward, "reset", lambda: None)()
        while not done:
            action = env.action_space.sample()
            after, env_reward, terminated, truncated, info = env.step(action)
            returns[episode] += env_reward if reward == "env" else reward(obs, action, after, info)
            obs, done = after, terminated or truncated
        assert obs in env.observation_space
    error = 4 * returns.std() / len(returns) ** 0.5
    assert returns.mean() == pytest.approx(table.start @ value, abs=error)
