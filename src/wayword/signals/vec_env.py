"""Add a reward to a Stable-Baselines3 `VecEnv`, before its advantages are computed."""

from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from wayword.signals.reward import Reward
from wayword.signals.transitions import Infos, Rows, Transitions, kept, split_rows
from wayword.signals.wrappers import held_frames, require_frames


class RewardedVecEnv(VecEnvWrapper):
    """A `VecEnv` resets within the step, and leaves what it ended on in `info`."""

    def __init__(self, venv: VecEnv, reward: Reward) -> None:
        super().__init__(venv)
        require_frames(reward, venv.render_mode)
        self._reward, self._batched = reward, batch_space(venv.observation_space, venv.num_envs)
        self._actions: Rows = None
        self._seen: Rows = None
        self._frames: Rows = None

    def reset(self) -> Any:
        """Start the reward afresh too."""
        seen = self.venv.reset()
        self._begin(np.ones(self.num_envs, dtype=bool))
        self._look(seen)
        return seen

    def step_async(self, actions: Any) -> None:
        """Keep the actions, for the reward."""
        self._actions = actions
        self.venv.step_async(actions)

    def step_wait(self) -> Any:
        """Pay the step."""
        seen, own, ended, infos = self.venv.step_wait()
        before, earlier_frames = self._seen, self._frames
        self._look(seen)
        truncated = ended & np.array([i.get("TimeLimit.truncated", False) for i in infos], bool)
        arrived = [
            info["terminal_observation"] if over else now
            for info, over, now in zip(infos, ended, self._seen, strict=True)
        ]
        frames = self._frames and held_frames(self._frames, earlier_frames, ended)
        outcome = own.astype(np.float64), ended & ~truncated, truncated
        done = Transitions(before, self._actions, arrived, *outcome, Infos(infos, len(own)), frames)
        pay = self._reward(done).sum(axis=(1, 2))
        if ended.any():
            self._begin(ended)
        infos = [{**info, "shaping": paid} for info, paid in zip(infos, pay.tolist(), strict=True)]
        return seen, (pay if self._reward.replaces else pay + own).astype(own.dtype), ended, infos

    def _begin(self, rows: Any) -> None:
        self._reward.begin(rows, Infos(self.unwrapped.reset_infos, self.num_envs))

    def _look(self, seen: Any) -> None:
        self._seen = split_rows(self._batched, kept(seen))
        self._frames = self.venv.get_images() if self._reward.matcher.needs_frames else None
