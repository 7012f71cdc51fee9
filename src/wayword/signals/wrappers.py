"""Add a reward to someone else's environment, single or batched.

Each wrapper adds `info["shaping"]`, the pay of that step, to tell the two rewards apart.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from wayword.arrays import Bools, Floats
from wayword.errors import require
from wayword.signals.functions import FunctionMatcher
from wayword.signals.reward import Reward
from wayword.signals.transitions import Infos, Rows, Transitions, kept, split_rows

Info = dict[str, Any]


def require_frames(reward: Reward, render_mode: str | None) -> None:
    """Refuse an environment that cannot show a reward the frames that it needs."""
    require(
        not reward.matcher.needs_frames or render_mode == "rgb_array",
        "the reward needs frames, so make the environment with render_mode='rgb_array'",
    )


def held_frames(now: Rows, before: Rows, ended: Bools) -> Rows:
    """Frames for a batch that has reset itself: an episode's last step gets the one before it."""
    return [old if over else new for new, old, over in zip(now, before, ended, strict=True)]


class Rewarded(gym.Wrapper[Any, Any, Any, Any]):
    """One Gymnasium environment."""

    def __init__(self, env: gym.Env[Any, Any], reward: Reward) -> None:
        super().__init__(env)
        require_frames(reward, env.render_mode)
        self._reward, matcher = reward, reward.matcher
        self._seen: Any = None
        # Arrays for a batch of one would cost a tenth of a small environment's step.
        self._direct = None
        if isinstance(matcher, FunctionMatcher) and matcher.is_plain:
            self._direct = None if reward.channels[0].payments else matcher.score_one

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start the reward afresh too."""
        seen, info = self.env.reset(seed=seed, options=options)
        self._seen = kept(seen)
        self._reward.begin(np.ones(1, dtype=bool), Infos([info], 1))
        return seen, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        """Pay the step."""
        step, reward = self.env.step(action), self._reward
        if self._direct:
            pay = self._direct(self._seen, action, step[0], step[4])
        else:
            frame = self.env.render() if reward.matcher.needs_frames else None
            pay = float(reward(Transitions.single(self._seen, action, step, frame)).sum())
        seen, own, terminated, truncated, info = step
        self._seen = kept(seen)
        total = pay if reward.replaces else pay + float(own)
        return seen, total, terminated, truncated, {**info, "shaping": pay}


class RewardedVector(VectorWrapper):
    """A Gymnasium vector environment, in any autoreset mode. No pay crosses a reset."""

    def __init__(self, env: VectorEnv[Any, Any, Any], reward: Reward) -> None:
        super().__init__(env)
        require_frames(reward, env.render_mode)
        self._reward = reward
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._resetting: Bools = np.zeros(self.num_envs, dtype=bool)
        self._seen: Rows = None
        self._frames: Rows = None

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start the reward afresh too, in the rows of `options["reset_mask"]` if it is given."""
        rows = (options or {}).get("reset_mask", np.ones(self.num_envs, dtype=bool))
        seen, info = self.env.reset(seed=seed, options=options)
        self._reward.begin(rows, Infos(info, self.num_envs))
        self._resetting = self._resetting & ~rows
        self._look(seen)
        return seen, info

    def step(self, actions: Any) -> tuple[Any, Floats, Bools, Bools, Info]:
        """Pay the step."""
        seen, own, terminated, truncated, info = self.env.step(actions)
        before, earlier_frames, ended = self._seen, self._frames, terminated | truncated
        self._look(seen)
        infos = Infos(info, self.num_envs)
        done = Transitions(
            before,
            split_rows(self.action_space, actions),
            self._seen,
            np.asarray(own, dtype=np.float64),
            terminated,
            truncated,
            infos,
            self._frames,
        )
        beginning = self._resetting
        if self._mode is AutoresetMode.SAME_STEP and ended.any():
            beginning, final = ended, Infos(info.get("final_info", {}), self.num_envs)
            rows, last, first = range(self.num_envs), final.rows(), infos.rows()
            done.next_observation = [
                info["final_obs"][i] if ended[i] else self._seen[i] for i in rows
            ]
            done.info = Infos([last[i] if ended[i] else first[i] for i in rows], self.num_envs)
            done.frames = self._frames and held_frames(self._frames, earlier_frames, ended)
        pay = np.zeros(self.num_envs)
        if not self._resetting.all():
            done.resetting = self._resetting
            pay = np.where(self._resetting, 0.0, self._reward(done).sum(axis=(1, 2)))
        if beginning.any():
            self._reward.begin(beginning, infos)
        if self._mode is AutoresetMode.NEXT_STEP:
            self._resetting = ended
        info = {**info, "shaping": pay, "_shaping": np.ones(self.num_envs, dtype=bool)}
        return seen, pay if self._reward.replaces else pay + own, terminated, truncated, info

    def _look(self, seen: Any) -> None:
        self._seen = split_rows(self.observation_space, kept(seen))
        self._frames = self.env.render() if self._reward.matcher.needs_frames else None
