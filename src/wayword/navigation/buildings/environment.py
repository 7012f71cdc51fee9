"""Navigation as a Gymnasium environment, for online learners."""

import inspect
from os import PathLike
from typing import Any, Literal, get_args

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from wayword.common.arrays import Bools, Floats, Ints
from wayword.common.errors import raised, require, require_choice
from wayword.navigation.buildings.geometry import SECTORS
from wayword.navigation.buildings.observation import STOP, Observation, Policy, Walk
from wayword.navigation.buildings.rendering import top_view
from wayword.navigation.buildings.rollout import Rules
from wayword.navigation.datasets.dataset import Dataset
from wayword.text.vocabulary import CAPTION_WORDS, MAX_WORDS, Vocabulary

Reward = Literal["success", "progress"]
Seen = dict[str, NDArray[Any]]

_MOST_CANDIDATES = 13
"""Matterport3D's highest degree. With it, every split of a dataset has the same spaces."""

_FAR = 1e6


class NavigationEnv(gymnasium.Env[Any, np.int64]):
    """One episode at a time under `self-stop`. Action 0 is STOP, and `1 + k` is candidate `k`.

    The observation is a dictionary of arrays, padded with zeros:

    - `instruction`: word ids in `self.vocabulary`.
    - `action_mask`: 1 for each action that exists. Any other stands still, and uses up a move.
    - `candidates`: `[K, 5]`: turn, elevation, distance, visited, and the caption's sector.
    - `position`: metres to the right of, ahead of and above the pose at the start.
    - `captions`: `[8, words]` ids, or `features`: `[K, width]`, as the views have it.

    `info` has the `instr_id`, the `instruction` and `captions` as text, the `viewpoint` and the
    `action_mask`, and at the end `is_success`. `reset(options={"instr_id": ...})` picks an episode.

    `import wayword` registers it with Gymnasium as `wayword/Navigation-v0`.

    Args:
        data: A data folder, or a `Dataset`.
        split: Episodes are drawn uniformly from it.
        views: `captions`, `none` or a feature file. The default is what the folder has.
        reward: `success` gives 1 for ending within 3 m of the goal. `progress` adds, for each move,
            the metres gained along the graph.
        vocabulary: The default is learned from the `train` split, so that splits share their ids.
        flat: Give the observation as one float32 vector, with its parts in alphabetical order,
            for learners that take no dictionary.
        max_moves: The move limit. The default is the dataset's.
        max_words: The most words of an instruction that an observation holds.
        dataset: The dataset to read where the folder holds several: r2r, r4r, rxr or reverie.
        render_mode: With `rgb_array`, `render` draws the building from above.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012 (Gymnasium's own)

    def __init__(
        self,
        data: str | PathLike[str] | Dataset,
        split: str = "train",
        views: str | None = None,
        reward: Reward = "success",
        vocabulary: Vocabulary | None = None,
        *,
        flat: bool = False,
        max_moves: int | None = None,
        max_words: int = MAX_WORDS,
        dataset: str | None = None,
        render_mode: str | None = None,
    ) -> None:
        require_choice("reward", reward, get_args(Reward))
        require_choice("render_mode", render_mode, [None, *self.metadata["render_modes"]])
        folder = data if isinstance(data, Dataset) else Dataset(data, dataset)
        self.episodes, self.reward = folder.episodes(split), reward
        self.max_moves = Rules(max_moves=max_moves).max_moves or self.episodes.max_moves
        require(max_words >= 2, f"max_words must be at least 2, not {max_words}")
        self.render_mode, self._is_flat, self._max_words = render_mode, flat, max_words
        self._goals, self._views = self.episodes.goal, folder.views(self.episodes.graph, views)
        if vocabulary is None:
            taught, captions = self.episodes, self._views.captions
            if split != "train" and "train" in folder.splits:
                taught = folder.episodes("train")
                if captions is not None:
                    captions = folder.views(taught.graph, "captions").captions
            vocabulary = Vocabulary.learn(taught.instructions, captions)
        self.vocabulary = vocabulary
        self._words = vocabulary.encode_and_warn(self.episodes.instructions, max_words)
        self._walk: Walk | None = None
        self._mask: NDArray[np.int8] | None = None
        self._trail: Ints | None = None

        width, last_word = (
            max(_MOST_CANDIDATES, self.episodes.graph.neighbour.shape[1]),
            len(vocabulary) - 1,
        )
        self._spaces: dict[str, spaces.Space[Any]] = {
            "instruction": spaces.Box(0, last_word, (max_words,), np.int64),
            "action_mask": spaces.MultiBinary(1 + width),
            "candidates": spaces.Box(-_FAR, _FAR, (width, 5)),
            "position": spaces.Box(-_FAR, _FAR, (3,)),
        }
        if self._views.kind == "captions":
            self._spaces["captions"] = spaces.Box(0, last_word, (SECTORS, CAPTION_WORDS), np.int64)
        if self._views.kind == "features":
            self._spaces["features"] = spaces.Box(-_FAR, _FAR, (width, self._views.width))
        self.observation_space = spaces.Dict(self._spaces)
        if flat:
            size = spaces.flatdim(self.observation_space)
            self.observation_space = spaces.Box(-_FAR, _FAR, (size,))
        self.action_space = spaces.Discrete(1 + width)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Begin an episode.

        Args:
            seed: The random seed by which episodes are drawn from now on.
            options: `{"instr_id": ...}` picks an episode.
        """
        super().reset(seed=seed)
        episodes, wanted = self.episodes, (options or {}).get("instr_id")
        self._row = (
            int(self.np_random.integers(len(episodes)))
            if wanted is None
            else episodes.find(str(wanted))
        )
        rows = np.array([self._row])
        self._walk, self._moves = (
            Walk.begin(episodes.reference.start[rows], episodes.heading[rows]),
            0,
        )
        return self._observe(self._walk)

    def step(self, action: np.int64 | int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Move or stop. STOP terminates the episode, and the move limit truncates it.

        Args:
            action: 0 for STOP, or `1 + k` for candidate `k`.
        """
        walk, graph = self._walk, self.episodes.graph
        if walk is None or self._mask is None:
            raise gymnasium.error.ResetNeeded("call reset() to begin an episode")
        require(self.action_space.contains(action), f"{action!r} is not in {self.action_space}")
        before, terminated = self._metres_left(walk), bool(action == STOP)
        if not terminated and self._mask[action]:
            walk = walk.after(np.array([action]), graph.candidates[walk.viewpoint])
        self._moves += 1
        truncated = not terminated and self._moves >= self.max_moves
        seen, info = self._observe(walk)
        reward = before - self._metres_left(walk) if self.reward == "progress" else 0.0
        if terminated or truncated:
            info["is_success"] = bool(
                self.episodes.at_goal(walk.viewpoint, np.array([self._row]))[0]
            )
            reward += info["is_success"]
        self._walk = None if terminated or truncated else walk
        return seen, reward, terminated, truncated, info

    def action_masks(self) -> Bools:
        """The actions that exist now, under the name that sb3-contrib's `MaskablePPO` calls."""
        if self._mask is None:
            raise gymnasium.error.ResetNeeded("call reset() to begin an episode")
        return self._mask.astype(bool)

    def render(self) -> Any:
        """The building from above, with the agent's path in blue and the goal in green."""
        if self._trail is None:
            raise gymnasium.error.ResetNeeded("call reset() to begin an episode")
        if self.render_mode is None:
            return None
        return top_view(self.episodes.graph, self._trail, self._goals[self._row])

    def as_policy(self, model: Any) -> Policy:
        """Make what was trained on this environment into a policy that `evaluate` can score.

        It sees the observations that it would see here, on any split. A masked action counts as
        STOP, since here a deterministic policy would repeat it on the spot until the move limit.

        Args:
            model: A Stable-Baselines3 or d3rlpy model, anything else with `predict`, or a function
                from a batch of observations to their actions.
        """
        predict = getattr(model, "predict", model)
        require(callable(predict), f"a {type(model).__name__} has no predict, and is no function")
        takes = inspect.signature(predict).parameters

        def policy(observation: Observation, memory: Any, token: Floats) -> tuple[Floats, Any]:
            words, state = memory or (
                self.vocabulary.encode(observation.instructions, self._max_words)[0],
                None,
            )
            seen, (rows, width) = self._arrays(observation, words), observation.valid.shape
            offered = {
                "deterministic": True,
                "action_masks": seen["action_mask"] > 0,
                "state": state,
            }
            try:
                answer = predict(
                    self._shown(seen), **{k: v for k, v in offered.items() if k in takes}
                )
            except Exception as error:
                raise raised("the model, given a batch of observations,", error) from error
            actions, state = answer if isinstance(answer, tuple) else (answer, None)
            actions = np.ravel(actions)
            require(
                actions.shape == (rows,) and actions.dtype.kind in "iu",
                f"the model must give one integer action for each of the {rows} observations",
            )
            is_open = np.column_stack([np.ones(rows, dtype=bool), observation.valid])
            logits = 1.0 * (is_open & (actions[:, None] == np.arange(1 + width)))
            logits[:, STOP] += 0.5
            return logits, (words, state)

        return policy

    def _metres_left(self, walk: Walk) -> float:
        return float(self.episodes.graph.distance(walk.viewpoint, self._goals[self._row])[0])

    def _observe(self, walk: Walk) -> tuple[Any, dict[str, Any]]:
        graph, here, rows = self.episodes.graph, walk.viewpoint, np.array([self._row])
        ahead, captions = graph.candidates[here], self._views.captions
        views = None if captions is None else captions[here], self._views.look(here, ahead.view)
        seen = self._arrays(Observation(rows, (), walk, ahead, *views), self._words[rows])
        self._mask, self._trail = seen["action_mask"][0].copy(), walk.trail[0]
        info: dict[str, Any] = {
            "instr_id": self.episodes.ids[self._row],
            "instruction": self.episodes.instructions[self._row],
            "viewpoint": graph.places[here[0]][1],
            "action_mask": self._mask.copy(),
        }
        if captions is not None:
            info["captions"] = tuple(captions[here[0]])
        return self._shown(seen)[0] if self._is_flat else {k: v[0] for k, v in seen.items()}, info

    def _arrays(self, known: Observation, words: Ints) -> Seen:
        """A batch of observations."""
        ahead, valid = known.candidates, known.valid
        columns = known.turn, ahead.elevation, ahead.distance, known.visited, ahead.sector
        arrays: dict[str, Any] = {
            "instruction": words,
            "action_mask": np.column_stack([np.ones(len(valid)), valid]),
            "candidates": np.where(valid[..., None], np.stack(columns, axis=2), 0),
            "position": known.walk.position,
        }
        require(
            self._views.kind == "none" or getattr(known, self._views.kind) is not None,
            f"the policy was trained on {self._views.kind}; pass `dataset.views(...)`",
        )
        if self._views.kind == "captions" and known.captions is not None:
            arrays["captions"] = self.vocabulary.encode_captions(known.captions)
        if self._views.kind == "features" and known.features is not None:
            arrays["features"] = np.where(valid[..., None], known.features, 0)
        return {name: _padded(array, self._spaces[name]) for name, array in arrays.items()}

    def _shown(self, seen: Seen) -> Any:
        if not self._is_flat:
            return seen
        parts = [seen[name].reshape(len(seen[name]), -1) for name in sorted(seen)]
        return np.concatenate(parts, axis=1, dtype=np.float32)


def _padded(batch: NDArray[Any], space: spaces.Space[Any]) -> NDArray[Any]:
    padded = np.zeros((len(batch), *(space.shape or ())), space.dtype)
    require(
        all(map(int.__le__, batch.shape, padded.shape)),
        f"these episodes need an observation of {batch.shape[1:]}, and the space has {space.shape}",
    )
    padded[tuple(map(slice, batch.shape))] = batch
    return padded
