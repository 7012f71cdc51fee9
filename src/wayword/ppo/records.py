"""The training metrics of a PPO run, including those of appendix F of Huang et al. (2023).

A *win* is an episode that ends in success.
"""

from dataclasses import asdict
from typing import Any

import numpy as np

from wayword.common.arrays import Arrays
from wayword.envs.matchers import ACTION, STATE
from wayword.ppo.curves import RECENT, area_under_wins, first_reaching
from wayword.ppo.ppo import UpdateStats
from wayword.ppo.rollout import Rollout

_TARGET_WIN_RATE = 0.8

Row = dict[str, Any]

_WIN_METRICS = "wins", "win_rate", "first_win_step", "final_win_rate", "steps_to_80_percent", "auc"

# The columns of an episode's totals. From `_REACHED` on, there is a column for each sentence of the
# instruction, which counts the time steps at which the agent was in the state that it describes.
_WON, _LENGTH, _ENV_REWARD, _SHAPING, _REACHED = range(5)

# The entries of `arrays["counts"]`.
_STEPS, _UPDATES, _EPISODES, _WINS = range(4)


def without_wins(measures: Row) -> Row:
    """Set the win metrics to `None`, for an environment that does not report success."""
    return {key: None if key in _WIN_METRICS else value for key, value in measures.items()}


class Records:
    """The metrics of one run.

    Args:
        sentences: The number of sentences in the task's instruction, or 0 if it has none. Each
            sentence is one instruction step, which can require an action and a state.
        reward_steps: The number of instruction steps that the shaping reward scores separately.
        win_cap: The cap on the cumulative wins, in the area under their curve (AUC).
        has_places: Whether the environment reports the agent's position.

    Attributes:
        arrays: The running counts, by their keys in a checkpoint. `visits[x, y]` counts the time
            steps at each position in a room of Montezuma's Revenge.
        rows: The logged metrics, with one row for each logged update.
    """

    def __init__(
        self, envs: int, sentences: int, reward_steps: int, win_cap: int, has_places: bool
    ) -> None:
        self._win_cap = win_cap
        self.rows: list[Row] = []
        self.arrays: Arrays = {
            "counts": np.zeros(4, dtype=np.int64),
            "running": np.zeros((envs, _REACHED + sentences)),
            "recent": np.zeros((0, _REACHED + sentences)),
            "win_steps": np.zeros(0, dtype=np.int64),
            "paid": np.zeros(reward_steps),  # The total shaping reward for each instruction step.
            "met": np.zeros(2, dtype=np.int64),
            "visits": np.zeros((256, 256) if has_places else 0, dtype=np.int64),
        }

    @property
    def steps(self) -> int:
        return int(self.arrays["counts"][_STEPS])

    @property
    def updates(self) -> int:
        return int(self.arrays["counts"][_UPDATES])

    @property
    def episodes(self) -> int:
        return int(self.arrays["counts"][_EPISODES])

    @property
    def wins(self) -> int:
        return int(self.arrays["counts"][_WINS])

    def add(self, rollout: Rollout) -> None:
        """Add a rollout to the running counts."""
        arrays, ended = self.arrays, rollout.terminated | rollout.truncated
        won = ended & rollout.success
        length, envs = ended.shape
        shaping, reached = rollout.shaping.sum(axis=(2, 3)), rollout.met[..., STATE]
        each_step = np.dstack([won, ~rollout.resetting, rollout.env_reward, shaping, reached])
        finished = [arrays["recent"]]
        for step in range(length):
            arrays["running"] += each_step[step]
            finished.append(arrays["running"][ended[step]])
            arrays["running"][ended[step]] = 0
        arrays["recent"] = np.concatenate(finished)[-RECENT:]
        win_steps = self.steps + envs * (1 + np.nonzero(won)[0])
        arrays["win_steps"] = np.append(arrays["win_steps"], win_steps)[: self._win_cap]
        arrays["paid"] += rollout.shaping.sum(axis=(0, 1, 3))
        arrays["met"] += rollout.met.sum(axis=(0, 1, 2))
        if rollout.places.size:
            # Skip terminal steps, whose position may already be in the next room.
            np.add.at(arrays["visits"], tuple(rollout.places[~rollout.terminated].T), 1)
        arrays["counts"] += ended.size, 1, ended.sum(), won.sum()

    def row(self, stats: UpdateStats | None) -> Row:
        """Return the present metrics. Rates, lengths and rewards are means over recent episodes.

        `pay_N` is the shaping reward for sentence N. `actions_met` and `states_met` count how often
        an action constraint or a state constraint was met. These three are totals since the start.
        A metric that has no value, such as the win rate before any episode has ended, is left out.
        """
        steps, updates, episodes, wins = self.arrays["counts"].tolist()
        recent, met = self.arrays["recent"], self.arrays["met"].tolist()
        means = (recent.sum(axis=0) / len(recent)).tolist() if len(recent) else [None] * _REACHED
        has_instruction = recent.shape[1] > _REACHED
        met = met if has_instruction else [None, None]
        row = {
            "step": steps,
            "update": updates,
            "episodes": episodes,
            "wins": wins,
            "win_rate": means[_WON],
            "episode_length": means[_LENGTH],
            "environment_reward": means[_ENV_REWARD],
            "shaping_reward": means[_SHAPING],
            **{f"pay_{i}": total for i, total in enumerate(self.arrays["paid"].tolist(), start=1)},
            "actions_met": met[ACTION],
            "states_met": met[STATE],
            **(asdict(stats) if stats else {}),
        }
        return {name: value for name, value in row.items() if value is not None}

    def summary(self) -> dict[str, Any]:
        """Return the metrics for a finished run's summary."""
        last, win_steps, recent = self.rows[-1], self.arrays["win_steps"], self.arrays["recent"]
        # A win rate counts only once it is a mean over `RECENT` episodes.
        later_rows = [row for row in self.rows if row["episodes"] >= RECENT]
        return {
            "steps": last["step"],
            "episodes": last["episodes"],
            "wins": last["wins"],
            "first_win_step": int(win_steps[0]) if len(win_steps) else None,
            "final_win_rate": last.get("win_rate"),
            "steps_to_80_percent": first_reaching(later_rows, "win_rate", _TARGET_WIN_RATE),
            "auc": area_under_wins(win_steps, self.steps, self._win_cap),
            "final_environment_reward": last.get("environment_reward"),
            "final_shaping_reward": last.get("shaping_reward"),
            "final_reach_rates": ((recent[:, _REACHED:] > 0).sum(0) / max(len(recent), 1)).tolist(),
        }
