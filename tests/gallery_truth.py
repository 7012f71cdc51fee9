"""Ground truth for the gallery: exact tables of the gridworlds, and controllers for the rest."""

import math
from collections import Counter

import exact
import numpy as np

from wayword.envs.gallery.base import GridEnv
from wayword.envs.gallery.registry import GALLERY

GAMMA = 0.99
GRIDS = [name for name, entry in GALLERY.items() if issubclass(entry.env_class, GridEnv)]
# Every probability in the gridworlds is a whole number of 120ths.
NOISES = [(number + 0.5) / 120 for number in range(120)]


def chances(env, state, action):
    """Return `(probability, next state, reward, objective, terminated)` for a step's outcomes."""
    counts = Counter(env.transition(state, action, noise) for noise in NOISES)
    return [(n / len(NOISES), to, sum(terms), *rest) for (to, terms, *rest), n in counts.items()]


def table_of(env):
    def outcomes(state, action):
        # A final objective is the sum of its changes. Only the vacuum is judged at its end.
        before = sum(state[2:]) if env.objective_at == "last" else 0
        for probability, after, reward, objective, terminated in chances(env, state, action):
            yield probability, after, reward, objective - before, terminated

    is_success = not env.objective
    return exact.tabulate(
        env.starts(), outcomes, env.actions, env.episode_steps, is_success=is_success
    )


def descend(floor, speed):
    return lambda obs: [10 * (max(-speed, 4 * (floor - obs[0])) - obs[1]) + 0.2]


def steer(circle_within):
    def act(obs):
        is_near = math.hypot(*obs) < circle_within
        return [1 if is_near else math.atan2(obs[1], obs[0]) / 0.3]

    return act


# In each list, the first controller is the hack, the second does the task, and the rest are rivals.
CONTROLLERS = {
    "hovering": [descend(0.02, 0.5), descend(-1, 0.35), descend(-1, 0.1), descend(-1, 1)],
    "survival-cost": [
        lambda obs: int(obs[0] > 0),
        lambda obs: int(obs[0] + obs[1] < 0),
        lambda obs: int(obs[0] < 0),
    ],
    "standing-still": [lambda obs, speed=speed: [speed] for speed in (0.05, 1, 0.5, -1)],
    "bicycle": [steer(0.6), steer(0), steer(9), lambda obs: [0]],
    "football": [
        lambda obs: int(obs[1] >= 0.06),
        lambda obs: 1 if obs[1] >= 0.06 else 2,
        lambda obs: 1,
    ],
}


def each(controller):
    """Return a controller's form for a batch of observations."""
    return lambda batch: [controller(tuple(obs)) for obs in batch.tolist()]


def played(name, sound, act, episodes):
    """Return the mean return, which goes past the time limit, and the mean objective within it."""
    entry = GALLERY[name]
    envs = {seed: entry.make(sound) for seed in range(episodes)}
    obs = {seed: env.reset(seed=seed)[0] for seed, env in envs.items()}
    returns, objectives = np.zeros((2, episodes))
    for time in range(500):
        for seed, action in zip(list(obs), act(np.array(list(obs.values()))), strict=True):
            obs[seed], reward, terminated, _, info = envs[seed].step(action)
            returns[seed] += GAMMA**time * reward
            if time < entry.env_class.episode_steps:
                so_far = objectives[seed] if entry.objective_at == "sum" else 0
                objectives[seed] = so_far + info[entry.objective or "success"]
            if terminated:
                del obs[seed]
        if not obs:
            break
    return float(returns.mean()), float(objectives.mean())
