import json

import numpy as np
import pytest

import wayword
from wayword.envs.babyai.environment import WORDS

LEVEL = "babyai/BabyAI-OpenDoorsOrderN2Debug-v1"


def random_episodes(task, count, choices, longest=200):
    env, rng = (
        wayword.add_reward(wayword.make_env(task), "rule1", task=task),
        np.random.default_rng(0),
    )
    for seed in range(count):
        (_, start), shaping = env.reset(seed=seed), 0
        for action in rng.choice(choices, longest):
            _, reward, terminated, truncated, info = env.step(action)
            shaping += info["shaping"]
            if terminated or truncated:
                break
        yield start["steps"], shaping, terminated, reward - info["shaping"], info["success"]


@pytest.mark.parametrize(
    ("level", "choices"),
    [
        ("OpenDoorsOrderN2-v0", [0, 1, 2, 2, 5]),
        ("GoToObjS4-v0", [0, 1, 2]),
        ("PickupDist-v0", [0, 1, 2, 2, 3, 3, 4]),
        ("PutNextS4N1-v0", [0, 1, 2, 3, 4]),
    ],
)
def test_rule_1_rewards_every_clause_just_when_the_level_itself_is_satisfied(level, choices):
    episodes = list(random_episodes(f"babyai/BabyAI-{level}", 16, choices))
    assert all((shaping == steps) == success for steps, shaping, _, _, success in episodes)
    assert any(success for *_, success in episodes)


def test_a_mission_that_ends_with_no_reward_is_a_loss():
    ended = [
        e for e in random_episodes("babyai/BabyAI-PickupDistDebug-v0", 16, [0, 1, 2, 2, 3]) if e[2]
    ]
    assert {(reward > 0, success) for *_, reward, success in ended} == {
        (True, True),
        (False, False),
    }


def test_the_observation_spells_the_mission_unless_it_is_shuffled():
    for level, shuffled in ("babyai/BabyAI-BossLevel-v0", False), (LEVEL, True):
        env, same = wayword.make_env(level, shuffle_instructions=shuffled), 0
        for seed in range(12):
            obs, info = env.reset(seed=seed)
            spelt = " ".join(WORDS[i] for i in obs["mission"] if i).replace(" ,", ",")
            same += spelt == info["mission"]
            assert env.observation_space.contains(obs)
            assert (env.reset(seed=seed)[0]["mission"] == obs["mission"]).all()
        assert same < 3 if shuffled else same == 12


def test_json_still_parses_on_a_level_that_prints(cli, tmp_path, capsys):
    import gymnasium as gym

    task = "babyai/BabyAI-PutNextLocalS5N3-v0"
    wayword.make_env(task)
    noisy = gym.make(task.removeprefix("babyai/"))
    for seed in range(10):
        noisy.reset(seed=seed)
    assert "Sampling rejected" in capsys.readouterr().out
    flags = "--reward", "rule3", "--explore", "rnd", "--steps", 640, "--no-pictures", "--json"
    result = cli("shape", "train", "--task", task, *flags, "--out", tmp_path)
    assert json.loads(result.out)["steps"] == 640
    assert "Sampling" not in result.err
