"""The rewards that a room's rules give for synthetic steps in Montezuma's room A1."""

import numpy as np

from wayword.envs.transitions import Infos, Transitions
from wayword.rewards.build import make_reward
from wayword.rewards.settings import TaskSettings
from wayword.rewards.task import load_task

NOOP, FIRE, LEFT = 0, 1, 4
FIRST, SECOND, THIRD, NOWHERE = (LEFT, 126), (LEFT, 62), (NOOP, 26), 90


def step_rewards(
    reward, stretches, each=4, ending=None, upright=True, task="montezuma/a1", **settings
):
    """Return the rewards `[stretches, steps, channels]` for holding each (action, x) a while."""
    chosen = TaskSettings(task=task, reward=reward, **settings)
    reward_fn, steps = make_reward(reward, chosen, load_task(chosen), 1), []
    reward_fn.begin(np.ones(1, dtype=bool), Infos([{}], 1))
    held = [stretch for stretch in stretches for _ in range(each)]
    for number, (action, x) in enumerate(held, start=1):
        flags = [number == len(held) and ending == name for name in ("terminated", "truncated")]
        info = {"action": action, "x": x, "y": 235, "upright": upright}
        steps.append(reward_fn(Transitions.single(None, action, (None, 0, *flags, info), None))[0])
    return np.reshape(steps, (len(stretches), each, *steps[0].shape)).sum(axis=1)


def totals(*arguments, **settings):
    return step_rewards(*arguments, **settings).sum(axis=(1, 2)).tolist()
