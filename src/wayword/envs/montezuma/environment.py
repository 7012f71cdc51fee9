"""A room of Montezuma's Revenge as a Gymnasium environment, and as a vector environment."""

from collections.abc import Sequence
from typing import Any, get_args

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from wayword.common.arrays import Bools, Floats, Ints
from wayword.common.errors import require, require_choice
from wayword.envs.montezuma import frames, observations, ram
from wayword.envs.montezuma.cache import TransitionCache
from wayword.envs.montezuma.episode import STICKY, Episode
from wayword.envs.montezuma.games import Console, EmulatedGame
from wayword.envs.montezuma.ram import COLUMN, Bytes
from wayword.envs.montezuma.rooms import ACTIONS, ROOMS
from wayword.envs.protocol import CACHE_MEGABYTES, ObsType

Array = NDArray[Any]
Info = dict[str, Any]

_METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 15}


class _RoomEpisodes:
    """The episodes and the observations behind both `RoomEnv` and `RoomVectorEnv`."""

    def __init__(
        self, room: str, obs: ObsType, sticky: float, megabytes: float, render_mode: str | None
    ) -> None:
        require_choice("room", room, ROOMS)
        require_choice("obs", obs, get_args(ObsType))
        require_choice("render mode", render_mode, (None, "rgb_array"))
        require(0 <= sticky < 1, f"sticky must be at least 0 and under 1, not {sticky}")
        require(0 <= megabytes < np.inf, f"the cache's megabytes must be 0 or more: {megabytes}")
        self._sticky, self._has_pixels = sticky, obs == "pixels"
        self.console = Console(ROOMS[room], megabytes, self._has_pixels, bool(render_mode))
        self.episodes: dict[int, Episode] = {}
        self._stacks: dict[int, list[bytes]] = {}

    def begin(self, row: int, seed: int) -> None:
        self.episodes[row] = episode = Episode(self.console, seed, self._sticky)
        if self._has_pixels:
            self._stacks[row] = [episode.game.frame] * observations.STACKED_FRAMES

    def step(self, row: int, action: int) -> None:
        episode = self.episodes[row]
        episode.step(action)
        if self._has_pixels:
            self._stacks[row] = [*self._stacks[row][1:], episode.game.frame]

    def picture(self, row: int) -> Bytes:
        game = self.episodes[row].game
        assert isinstance(game, EmulatedGame), "a room that renders has no cache"
        return game.picture

    def observe(self) -> tuple[Array, Info]:
        episodes = self.episodes.values()
        states = ram.unpack([episode.state for episode in episodes])
        lives, action, score, won = np.array(
            [(episode.lives, episode.action, episode.score, episode.won) for episode in episodes]
        ).T
        is_in_room = states[:, COLUMN[ram.ROOM]] == self.console.room.number
        info = {
            "x": states[:, COLUMN[ram.X]].astype(np.int64),
            "y": states[:, COLUMN[ram.Y]].astype(np.int64),
            "upright": (states[:, COLUMN[ram.MODE]] == ram.UPRIGHT) & is_in_room,
            "has_key": states[:, COLUMN[ram.INVENTORY]] & ram.KEY > 0,
            "lives": lives,
            "action": action,
            "score": score,
            "success": won > 0,
            "scene": np.array([hex(episode.scene) for episode in episodes], dtype=object),
        }
        if self._has_pixels:
            pixels = frames.as_array([frame for stack in self._stacks.values() for frame in stack])
            return pixels.reshape(len(episodes), -1, *pixels.shape[1:]), info
        return observations.state_features(self.console.room, states, lives, action), info

    def close(self) -> None:
        if self.console.cache is not None:
            self.console.cache.save()


class RoomEnv(gym.Env[Array, int]):
    """One room of Montezuma's Revenge. The reward is 1 for a step that scores.

    `info` has `x`, `y`, `upright` (in the room, and neither falling nor dying), `has_key`, `lives`,
    `score`, `success`, the executed `action`, and a `scene` from which a `Camera` draws the screen.

    Args:
        room: `a1`, `a2` or `b3`.
        obs: `state` for a vector of features, or `pixels` for the last four frames in grey.
        sticky: The probability that a step repeats the last action.
        cache_megabytes: The memory limit of each cache (transitions and frames), or 0 for no cache.
            `close` saves the cached transitions for later runs.
        render_mode: `rgb_array`, which switches the caches off, or `None`.
    """

    metadata = _METADATA

    def __init__(
        self,
        room: str,
        obs: ObsType = "state",
        *,
        sticky: float = STICKY,
        cache_megabytes: float = CACHE_MEGABYTES,
        render_mode: str | None = None,
    ) -> None:
        self._rooms = _RoomEpisodes(room, obs, sticky, cache_megabytes, render_mode)
        self.observation_space, self.render_mode = observations.observation_space(obs), render_mode
        self.action_space = gym.spaces.Discrete(len(ACTIONS))  # type: ignore[assignment]

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        """Start a new episode. The seed decides which steps are sticky."""
        super().reset(seed=seed)
        self._rooms.begin(0, int(self.np_random.integers(2**63)) if seed is None else seed)
        return self._observe()

    def step(self, action: int) -> tuple[Array, float, bool, bool, Info]:
        """Hold an action for four frames."""
        require(self._rooms.episodes, "call reset before step")
        require(0 <= action < len(ACTIONS), "an action must be from 0 to 7")
        self._rooms.step(0, int(action))
        episode = self._rooms.episodes[0]
        observation, info = self._observe()
        return observation, float(episode.score > 0), episode.terminated, episode.truncated, info

    def render(self) -> Any:
        return self._rooms.picture(0) if self.render_mode else None

    def close(self) -> None:
        self._rooms.close()

    def _observe(self) -> tuple[Array, Info]:
        observation, info = self._rooms.observe()
        return observation[0], {key: value.item() for key, value in info.items()}


class RoomVectorEnv(VectorEnv[Array, Ints, Array]):
    """A batch of `num_envs` copies of `RoomEnv` that share one emulator and one cache.

    Attributes:
        last_frames: The final screen of each environment's latest finished episode, by environment
            index. It is filled only in same-step autoreset mode.
    """

    def __init__(
        self,
        room: str,
        num_envs: int,
        obs: ObsType = "state",
        *,
        sticky: float = STICKY,
        cache_megabytes: float = CACHE_MEGABYTES,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        require(num_envs > 0, f"num_envs must be at least 1, not {num_envs}")
        self._rooms = _RoomEpisodes(room, obs, sticky, cache_megabytes, render_mode)
        self.num_envs, self.render_mode = num_envs, render_mode
        self._mode = AutoresetMode(autoreset_mode)
        self.metadata = _METADATA | {"autoreset_mode": self._mode}
        self.single_observation_space = observations.observation_space(obs)
        self.single_action_space = gym.spaces.Discrete(len(ACTIONS))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._ended: Bools = np.zeros(num_envs, dtype=bool)
        self._all_rows = np.ones(num_envs, dtype=bool)
        self.last_frames: dict[int, Bytes] = {}

    @property
    def cache(self) -> TransitionCache | None:
        """The transition cache, or `None` if caching is off."""
        return self._rooms.console.cache

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[Array, Info]:
        """Start new episodes in all the environments, or in those of `options["reset_mask"]`."""
        rows = (options or {}).get("reset_mask", self._all_rows)
        if isinstance(seed, int):
            super().reset(seed=seed)
            seed = range(seed, seed + self.num_envs)
        for row in np.flatnonzero(rows).tolist():
            self._begin(row, None if seed is None else seed[row])
        self._ended = self._ended & ~rows
        return self._observe(rows)

    def step(self, actions: Ints) -> tuple[Array, Floats, Bools, Bools, Info]:
        """Hold an action for four frames in each environment."""
        rooms, chosen = self._rooms, np.asarray(actions).tolist()
        require(len(rooms.episodes) == self.num_envs, "call reset before step")
        require(
            len(chosen) == self.num_envs and min(chosen) >= 0 and max(chosen) < len(ACTIONS),
            "each room needs one action from 0 to 7",
        )
        require(
            self._mode is not AutoresetMode.DISABLED or not self._ended.any(),
            "with autoreset disabled, reset the rooms that have ended before the next step",
        )
        for row, (action, ended) in enumerate(zip(chosen, self._ended.tolist(), strict=True)):
            if ended:
                self._begin(row)
            else:
                rooms.step(row, action)
        terminated = np.array([episode.terminated for episode in rooms.episodes.values()])
        truncated = np.array([episode.truncated for episode in rooms.episodes.values()])
        self._ended = ended = terminated | truncated
        observation, info = self._observe(self._all_rows)
        reward = (info["score"] > 0).astype(np.float64)
        if self._mode is AutoresetMode.SAME_STEP and ended.any():
            final_obs = np.full(self.num_envs, None, dtype=object)
            for row in np.flatnonzero(ended).tolist():
                final_obs[row] = observation[row]
                if self.render_mode:
                    self.last_frames[row] = rooms.picture(row)
            # A key that starts with `_` is Gymnasium's mask of the rows that have a value.
            final_info = info | {key: ended for key in info if key.startswith("_")}
            observation, _ = self.reset(options={"reset_mask": ended})
            _, info = self._observe(self._all_rows)
            info |= {"final_obs": final_obs, "_final_obs": ended}
            info |= {"final_info": final_info, "_final_info": ended}
        return observation, reward, terminated, truncated, info

    def render(self) -> Any:
        rows = range(self.num_envs)
        return tuple(self._rooms.picture(row) for row in rows) if self.render_mode else None

    def close_extras(self, **kwargs: Any) -> None:
        self._rooms.close()

    def _begin(self, row: int, seed: int | None = None) -> None:
        self._rooms.begin(row, int(self.np_random.integers(2**63)) if seed is None else seed)

    def _observe(self, rows: Bools) -> tuple[Array, Info]:
        observation, info = self._rooms.observe()
        return observation, info | {f"_{key}": rows for key in info}
