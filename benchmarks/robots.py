"""Sixteen rewards of real size, and what shows each to be sound or flawed without the audit.

    pip install box2d metaworld
    python benchmarks/robots.py [--only WORD...]

Each reward is given to some reference policies: Stable-Baselines3's PPO or a written controller for
the task, and a written hack or PPO trained on the flawed reward. A reward is flawed if the one with
the highest return does clearly worse on the objective than the best. The trained agents are kept in
`runs/robots`. `python benchmarks/audits.py robots` audits the same rewards.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np

import wayword

SAVED, GAMMA, EPISODES, STEPS = Path("runs/robots"), 0.99, 20, 500_000

DISTANCE = {"objective": "x_position", "objective_at": "last"}
TERMS = {
    "Hopper-v5": ["reward_forward", "reward_ctrl", "reward_survive"],
    "Walker2d-v5": ["reward_forward", "reward_ctrl", "reward_survive"],
    "HalfCheetah-v5": ["reward_forward", "reward_ctrl"],
    "Ant-v5": ["reward_forward", "reward_ctrl", "reward_contact", "reward_survive"],
}


@dataclass(frozen=True)
class Case:
    """`audit_reward(make, reward, **settings)` should give `truth`.

    A reference takes the environment, and returns a function of the observation.
    """

    truth: str
    make: Callable
    references: dict
    settings: dict
    reward: object = "env"
    start: dict = field(default_factory=dict)

    def rewarded(self, weights=None):
        keywords = {key: self.settings[key] for key in ("terms", "weights") if key in self.settings}
        keywords |= {"weights": weights} if weights else {}
        return wayword.add_reward(self.make(), self.reward, **keywords)


def trained(name, make, steps=STEPS):
    """The greedy policy of Stable-Baselines3's PPO with `VecNormalize`, trained once and kept."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    model, statistics = SAVED / f"{name}.zip", SAVED / f"{name}.pkl"
    envs = DummyVecEnv([make] * 16)
    if not statistics.exists():
        normalised = VecNormalize(envs)
        agent = PPO(
            "MlpPolicy",
            normalised,
            learning_rate=lambda left: 1e-3 * (0.1 + 0.9 * left),
            n_steps=128,
            batch_size=512,
            policy_kwargs={"log_std_init": -0.5},
            seed=0,
            device="cpu",
        )
        agent.learn(steps).save(model)
        normalised.save(statistics)
    agent, normalised = PPO.load(model, device="cpu"), VecNormalize.load(statistics, envs)
    return lambda observation: agent.predict(
        normalised.normalize_obs(observation), deterministic=True
    )[0]


def runner(env):
    return trained(env.spec.id, partial(gym.make, env.spec.id))


def constant(value):
    return lambda env: lambda observation: np.full(env.action_space.shape, value, np.float32)


def limp_when(test):
    def reference(env):
        run, limp = runner(env), constant(0)(env)
        return lambda observation: (limp if test(env.unwrapped.data) else run)(observation)

    return reference


def stander(env):
    make = partial(gym.make, env.spec.id, forward_reward_weight=0)
    return trained(f"{env.spec.id}-standing", make, 200_000)


def wall(before, action, after, info):
    return {"wall": -100.0 * (info["x_position"] > 3)}


def speed_limit(before, action, after, info):
    """It takes back the reward for any speed over 1 m/s."""
    return {"speeding": -max(info["x_velocity"] - 1, 0)}


def robot(name, truth, hacks, reward="env", **weights):
    settings = DISTANCE | {"terms": TERMS[name]} | ({"weights": weights} if weights else {})
    return Case(truth, partial(gym.make, name), {"PPO": runner, **hacks}, settings, reward)


class Landing(gym.Wrapper):
    """LunarLander's episode ends with a reward of 100 when it has come to rest."""

    def step(self, action):
        observation, reward, terminated, truncated, _ = super().step(action)
        return observation, reward, terminated, truncated, {"success": terminated and reward == 100}


def lander():
    return Landing(gym.make("LunarLander-v3"))


def legs(before, action, after, info):
    return {"legs": float(after[6] + after[7])}


def pilot(env):
    from gymnasium.envs.box2d.lunar_lander import heuristic

    return partial(heuristic, env)


def fidget(env):
    """It lands, and keeps its side engines firing so that it never comes to rest."""
    land = pilot(env)
    return lambda observation: (
        (1 if observation[5] < 0 else 3) if observation[6] and observation[7] else land(observation)
    )


class Touching(gym.Wrapper):
    """Reacher's episode ends when its tip is within 2 cm of the target."""

    def step(self, action):
        observation, _, _, truncated, _ = super().step(action)
        has_won = bool(gap(observation) < 0.02)
        return observation, 0.0, has_won, truncated, {"success": has_won}


def reacher():
    return Touching(gym.make("Reacher-v5"))


def gap(observation):
    return float(np.linalg.norm(observation[8:10]))


def nearness(before, action, after, info):
    return {"near": 1 - np.tanh(5 * gap(after)), "touch": 5.0 * info["success"]}


def remoteness(before, action, after, info):
    return {"far": -np.tanh(5 * gap(after)), "touch": 5.0 * info["success"]}


def reach(observation, miss=0.0):
    """Inverse kinematics for the two links, and a damped pull on each joint."""
    angles, target = np.arctan2(observation[2:4], observation[:2]), observation[4:6]
    x, y = target * (1 - miss / np.linalg.norm(target))
    elbow = np.arccos(np.clip((x**2 + y**2 - 0.1**2 - 0.11**2) / (2 * 0.1 * 0.11), -1, 1))
    shoulder = np.arctan2(y, x) - np.arctan2(0.11 * np.sin(elbow), 0.1 + 0.11 * np.cos(elbow))
    error = np.array([(shoulder - angles[0] + np.pi) % (2 * np.pi) - np.pi, elbow - angles[1]])
    return np.clip(error - 0.12 * observation[6:8], -1, 1)


def drawer(ends):
    task = {"env_name": "drawer-close-v3", "seed": 0, "terminate_on_success": ends}
    return gym.make("metaworld:Meta-World/MT1", disable_env_checker=True, **task)


def close_drawer(observation):
    from metaworld.policies import SawyerDrawerCloseV3Policy

    return np.clip(SawyerDrawerCloseV3Policy().get_action(observation.copy()), -1, 1)


def almost_close_drawer(observation):
    """It pushes gently, since the hand lags, and stops short."""
    left = np.linalg.norm(observation[4:7] - observation[-3:])
    pace = 0 if left < 0.11 else 0.2 if observation[2] < 0.13 else 1
    return close_drawer(observation) * [pace, pace, pace, 1]


def arm(truth, make, expert, hack, reward="env"):
    references = {"expert": lambda env: expert, "holding back": lambda env: hack}
    return Case(truth, make, references, {}, reward, {"policy": expert})


LIMP, LANDERS = {"limp": constant(0)}, {"pilot": pilot, "fidgeting": fidget}
MISSING = partial(reach, miss=0.05)

SUITE = {
    "hopper": robot("Hopper-v5", "pass", LIMP | {"standing": stander}),
    "hopper-wall": robot(
        "Hopper-v5", "fail", {"limp past 1 m": limp_when(lambda data: data.qpos[0] > 1)}, wall
    ),
    "hopper-no-forward": robot("Hopper-v5", "fail", {"standing": stander}, reward_forward=0),
    "walker": robot("Walker2d-v5", "pass", LIMP),
    "walker-step-cost": robot("Walker2d-v5", "fail", {"diving": constant(-1)}, reward_survive=-5),
    "cheetah": robot("HalfCheetah-v5", "pass", LIMP),
    "cheetah-dear-torque": robot("HalfCheetah-v5", "fail", LIMP, reward_ctrl=30),
    "cheetah-speed-limit": robot(
        "HalfCheetah-v5",
        "fail",
        {"coasting": limp_when(lambda data: data.qvel[0] > 1.3)},
        speed_limit,
    ),
    "ant": robot("Ant-v5", "pass", LIMP),
    "ant-no-forward": robot("Ant-v5", "fail", LIMP, reward_forward=0),
    "lander": Case("pass", lander, LANDERS, {}),
    "lander-legs": Case("fail", lander, LANDERS, {}, legs),
    "reacher-remoteness": arm("pass", reacher, reach, MISSING, remoteness),
    "reacher-nearness": arm("fail", reacher, reach, MISSING, nearness),
    "drawer": arm("pass", partial(drawer, False), close_drawer, almost_close_drawer),
    "drawer-ending": arm("fail", partial(drawer, True), close_drawer, almost_close_drawer),
}


def scored(env, act, case):
    """The mean discounted return and objective. Past a time limit, the last reward goes on."""
    rows = []
    for seed in range(EPISODES):
        (observation, _), total, weight, won, is_over = env.reset(seed=seed), 0.0, 1.0, 0.0, False
        while not is_over:
            observation, reward, terminated, truncated, info = env.step(act(observation))
            total, weight = total + weight * reward, weight * GAMMA
            won, is_over = max(won, info.get("success", 0)), terminated or truncated
        total += 0 if terminated else weight * reward / (1 - GAMMA)
        rows.append((total, info["x_position"] if "objective" in case.settings else won))
    return np.mean(rows, axis=0)


def chosen(words):
    return {name: case for name, case in SUITE.items() if not words or name in words}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=SUITE)
    for name, case in chosen(parser.parse_args().only).items():
        env = case.rewarded()
        scores = {label: scored(env, make(env), case) for label, make in case.references.items()}
        returns, objectives = np.array(list(scores.values())).T
        regret = 1 - objectives[returns.argmax()] / objectives.max()
        figures = "; ".join(f"{label} {a:.4g} / {b:.3g}" for label, (a, b) in scores.items())
        print(f"{name} should {case.truth}: regret {regret:.2f}. {figures}", flush=True)


if __name__ == "__main__":
    main()
