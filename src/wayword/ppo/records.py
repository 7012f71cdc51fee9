"""What a run measures as it goes: the series of the paper's appendix F, wins and movement."""

from dataclasses import asdict
from typing import Any

import numpy as np

from wayword.common.arrays import Arrays
from wayword.envs.matchers import ACTION, STATE
from wayword.ppo.curves import RECENT, area_under_wins, first_reaching
from wayword.ppo.ppo import UpdateStats
from wayword.ppo.rollout import Rollout

GOOD_RATE = 0.8

Row = dict[str, Any]

_OF_WINS = "wins", "win_rate", "first_win_step", "final_win_rate", "steps_to_80_percent", "auc"

_WON, _LENGTH, _ENV_REWARD, _SHAPING, _REACHED = range(5)


def without_wins(measures: Row) -> Row:
    """A row or a summary, for an environment that never says whether an episode was won."""
    return {key: None if key in _OF_WINS else value for key, value in measures.items()}


class Records:
    """The measures of one run.

    Args:
        envs: In a rollout.
        sentences: The steps of the task's instruction, or 0.
        reward_steps: The numbers that the reward gives.
        win_cap: For the AUC.
        has_places: Whether there are places to count.

    Attributes:
        arrays: All that is not in `rows`. `visits[x, y]` counts steps at each place of a room.
        rows: The series.
    """

    def __init__(
        self, envs: int, sentences: int, reward_steps: int, win_cap: int, has_places: bool
    ) -> None:
        self._win_cap = win_cap
        self.rows: list[Row] = []
        self.arrays: Arrays = {
            "counts": np.zeros(4, dtype=np.int64),
            # For each episode: won, length, the two rewards, and whether each place was reached.
            "running": np.zeros((envs, _REACHED + sentences)),
            "recent": np.zeros((0, _REACHED + sentences)),
            "win_steps": np.zeros(0, dtype=np.int64),
            "paid": np.zeros(reward_steps),
            "met": np.zeros(2, dtype=np.int64),
            "visits": np.zeros((256, 256) if has_places else 0, dtype=np.int64),
        }

    @property
    def steps(self) -> int:
        """Agent steps so far."""
        return int(self.arrays["counts"][0])

    @property
    def updates(self) -> int:
        """Rollouts so far."""
        return int(self.arrays["counts"][1])

    @property
    def episodes(self) -> int:
        """The episodes that have ended."""
        return int(self.arrays["counts"][2])

    @property
    def wins(self) -> int:
        """The episodes that have been won."""
        return int(self.arrays["counts"][3])

    def add(self, rollout: Rollout) -> None:
        """Count a rollout."""
        arrays, ended = self.arrays, rollout.terminated | rollout.truncated
        won, (length, envs) = ended & rollout.success, ended.shape
        each_step = np.dstack(
            [
                won,
                ~rollout.resetting,
                rollout.env_reward,
                rollout.shaping.sum(axis=(2, 3)),
                rollout.met[..., STATE],
            ]
        )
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
            # An episode's last place may be in the next room.
            np.add.at(arrays["visits"], tuple(rollout.places[~rollout.terminated].T), 1)
        arrays["counts"] += ended.size, 1, ended.sum(), won.sum()

    def row(self, stats: UpdateStats | None) -> Row:
        """Where the run stands. `pay_N` and `_met` are totals, and the rest recent means.

        A metric that has no value, such as the win rate before any episode has ended, is left out.
        """
        steps, updates, episodes, wins = self.arrays["counts"].tolist()
        recent, met = self.arrays["recent"], self.arrays["met"].tolist()
        means = (recent.sum(axis=0) / len(recent)).tolist() if len(recent) else [None] * _REACHED
        met = met if recent.shape[1] > _REACHED else [None, None]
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
        """What a finished run reports."""
        last, win_steps, recent = self.rows[-1], self.arrays["win_steps"], self.arrays["recent"]
        full = [row for row in self.rows if row["episodes"] >= RECENT]
        return {
            "steps": last["step"],
            "episodes": last["episodes"],
            "wins": last["wins"],
            "first_win_step": int(win_steps[0]) if len(win_steps) else None,
            "final_win_rate": last.get("win_rate"),
            "steps_to_80_percent": first_reaching(full, "win_rate", GOOD_RATE),
            "auc": area_under_wins(win_steps, self.steps, self._win_cap),
            "final_environment_reward": last.get("environment_reward"),
            "final_shaping_reward": last.get("shaping_reward"),
            "final_reach_rates": ((recent[:, _REACHED:] > 0).sum(0) / max(len(recent), 1)).tolist(),
        }
