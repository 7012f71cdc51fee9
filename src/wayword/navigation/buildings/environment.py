"""Navigation as a Gymnasium environment, for online learners."""

import inspect
from functools import partial
from os import PathLike
from typing import Any, Literal, get_args

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from wayword.common.arrays import Bools, Floats, Ints
from wayword.common.errors import require, require_choice, user_code_error
from wayword.navigation.buildings.geometry import SECTORS
from wayword.navigation.buildings.observation import STOP, Observation, Policy, Walk
from wayword.navigation.buildings.rendering import top_view
from wayword.navigation.buildings.rollout import Rules
from wayword.navigation.datasets.dataset import Dataset
from wayword.text.vocabulary import CAPTION_WORDS, MAX_WORDS, Vocabulary

Reward = Literal["success", "progress"]
ObservationArrays = dict[str, NDArray[Any]]

_MAX_CANDIDATES = 13
"""The most neighbours that a Matterport3D viewpoint has. Candidates are padded to at least this
number, so that every split has the same observation and action spaces."""

_BOUND = 1e6
"""The bound of the real-valued spaces, since Gymnasium's checker warns of infinite bounds."""


class NavigationEnv(gymnasium.Env[Any, np.int64]):
    """A Gymnasium environment in which an agent follows an instruction through a building.

    Action 0 is STOP, and action `1 + k` moves to candidate `k`, a neighbouring viewpoint. An
    episode ends only on STOP or at the move limit. Reaching the goal does not end it.

    The observation is a dictionary of arrays, padded with zeros:

    - `instruction`: word ids in `self.vocabulary`.
    - `action_mask`: 1 for each action that exists. A masked action leaves the agent where it is,
      but counts towards the move limit.
    - `candidates`: `[K, 5]`, with each candidate's relative heading, elevation, distance, visited
      flag, and the index of the caption (0 to 7) that faces it.
    - `position`: the agent's offset from its start pose, as (right, ahead, up) in metres.
    - `captions`: `[8, words]` word ids, if the views are captions.
    - `features`: `[K, width]`, if the views are image features.

    `info` holds the `instr_id`, the `instruction` and `captions` as text, the `viewpoint` and the
    `action_mask`. On an episode's last step it also holds `is_success`.

    `import wayword` registers this class with Gymnasium as `wayword/Navigation-v0`.

    Args:
        data: A data folder, or a `Dataset`.
        split: The split from which episodes are drawn uniformly.
        views: What the agent sees: `captions`, `none` or a file of image features. The default is
            what the folder has.
        reward: `success` gives 1 for ending within 3 m of the goal. `progress` also gives, at each
            move, the decrease in shortest-path distance to the goal, in metres.
        vocabulary: The mapping from words to ids. The default is learned from the `train` split, so
            that a word has the same id in every split.
        flat: Give the observation as one float32 vector, with its parts in alphabetical order, for
            learners that do not accept a dictionary.
        max_moves: The move limit. The default is the dataset's.
        max_words: The most words of an instruction that an observation holds.
        dataset: The dataset to read if the folder holds several: r2r, r4r, rxr or reverie.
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
            train_episodes, captions = self.episodes, self._views.captions
            if split != "train" and "train" in folder.splits:
                train_episodes = folder.episodes("train")
                if captions is not None:
                    captions = folder.views(train_episodes.graph, "captions").captions
            vocabulary = Vocabulary.learn(train_episodes.instructions, captions)
        self.vocabulary = vocabulary
        self._words = vocabulary.encode_and_warn(self.episodes.instructions, max_words)
        self._walk: Walk | None = None
        self._mask: NDArray[np.int8] | None = None
        self._trail: Ints | None = None

        max_candidates = max(_MAX_CANDIDATES, self.episodes.graph.neighbour.shape[1])
        word_ids = partial(spaces.Box, 0, len(vocabulary) - 1, dtype=np.int64)
        reals = partial(spaces.Box, -_BOUND, _BOUND)
        self._spaces: dict[str, spaces.Space[Any]] = {
            "instruction": word_ids((max_words,)),
            "action_mask": spaces.MultiBinary(1 + max_candidates),
            "candidates": reals((max_candidates, 5)),
            "position": reals((3,)),
        }
        if self._views.kind == "captions":
            self._spaces["captions"] = word_ids((SECTORS, CAPTION_WORDS))
        if self._views.kind == "features":
            self._spaces["features"] = reals((max_candidates, self._views.width))
        self.observation_space = spaces.Dict(self._spaces)
        if flat:
            self.observation_space = reals((spaces.flatdim(self.observation_space),))
        self.action_space = spaces.Discrete(1 + max_candidates)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Begin an episode.

        Args:
            seed: The random seed for drawing this episode and the following ones.
            options: `{"instr_id": ...}` picks an episode.
        """
        super().reset(seed=seed)
        episodes, instr_id = self.episodes, (options or {}).get("instr_id")
        if instr_id is None:
            self._row = int(self.np_random.integers(len(episodes)))
        else:
            self._row = episodes.find(str(instr_id))
        rows = np.array([self._row])
        self._walk = Walk.begin(episodes.reference.start[rows], episodes.heading[rows])
        self._moves = 0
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
        distance_before, terminated = self._distance_to_goal(walk), bool(action == STOP)
        if not terminated and self._mask[action]:
            walk = walk.after(np.array([action]), graph.candidates[walk.viewpoint])
        self._moves += 1
        truncated = not terminated and self._moves >= self.max_moves
        obs, info = self._observe(walk)
        progress = distance_before - self._distance_to_goal(walk)
        reward = progress if self.reward == "progress" else 0.0
        if terminated or truncated:
            at_goal = self.episodes.at_goal(walk.viewpoint, np.array([self._row]))
            info["is_success"] = bool(at_goal[0])
            reward += info["is_success"]
        self._walk = None if terminated or truncated else walk
        return obs, reward, terminated, truncated, info

    def action_masks(self) -> Bools:
        """Return which actions are valid now. sb3-contrib's `MaskablePPO` calls this method."""
        if self._mask is None:
            raise gymnasium.error.ResetNeeded("call reset() to begin an episode")
        return self._mask.astype(bool)

    def render(self) -> Any:
        """Draw the building from above, with the agent's path in blue and the goal in green."""
        if self._trail is None:
            raise gymnasium.error.ResetNeeded("call reset() to begin an episode")
        if self.render_mode is None:
            return None
        return top_view(self.episodes.graph, self._trail, self._goals[self._row])

    def as_policy(self, model: Any) -> Policy:
        """Wrap a model that was trained on this environment as a policy for `evaluate`.

        The model receives observations in this environment's format, on any split. A masked action
        counts as STOP, because a deterministic model would only repeat it until the move limit.

        Args:
            model: A Stable-Baselines3 or d3rlpy model, anything else with `predict`, or a function
                from a batch of observations to their actions.
        """
        predict = getattr(model, "predict", model)
        require(callable(predict), f"a {type(model).__name__} is not callable, and has no predict")
        parameters = inspect.signature(predict).parameters

        def policy(observation: Observation, memory: Any, token: Floats) -> tuple[Floats, Any]:
            if memory is None:
                words = self.vocabulary.encode(observation.instructions, self._max_words)[0]
                state = None
            else:
                words, state = memory
            obs = self._arrays(observation, words)
            rows, width = observation.valid.shape
            masks = obs["action_mask"] > 0
            optional = {"deterministic": True, "action_masks": masks, "state": state}
            keywords = {name: value for name, value in optional.items() if name in parameters}
            try:
                prediction = predict(_flatten(obs) if self._is_flat else obs, **keywords)
            except Exception as error:
                raise user_code_error("the model, given a batch of observations,", error) from error
            actions, state = prediction if isinstance(prediction, tuple) else (prediction, None)
            actions = np.ravel(actions)
            require(
                actions.shape == (rows,) and actions.dtype.kind in "iu",
                f"the model must give one integer action for each of the {rows} observations",
            )
            is_valid = np.column_stack([np.ones(rows, dtype=bool), observation.valid])
            is_chosen = actions[:, None] == np.arange(1 + width)
            logits = np.where(is_valid & is_chosen, 1.0, 0.0)
            logits[:, STOP] += 0.5  # If the model chose a masked action, STOP has the top logit.
            return logits, (words, state)

        return policy

    def _distance_to_goal(self, walk: Walk) -> float:
        return float(self.episodes.graph.distance(walk.viewpoint, self._goals[self._row])[0])

    def _observe(self, walk: Walk) -> tuple[Any, dict[str, Any]]:
        graph, here, rows = self.episodes.graph, walk.viewpoint, np.array([self._row])
        candidates = graph.candidates[here]
        captions = None if self._views.captions is None else self._views.captions[here]
        features = self._views.features_at(here, candidates.view)
        observation = Observation(rows, (), walk, candidates, captions, features)
        obs = self._arrays(observation, self._words[rows])
        self._mask, self._trail = obs["action_mask"][0].copy(), walk.trail[0]
        _, viewpoint_name = graph.places[here[0]]
        info: dict[str, Any] = {
            "instr_id": self.episodes.ids[self._row],
            "instruction": self.episodes.instructions[self._row],
            "viewpoint": viewpoint_name,
            "action_mask": self._mask.copy(),
        }
        if captions is not None:
            info["captions"] = tuple(captions[0])
        if self._is_flat:
            return _flatten(obs)[0], info
        return {name: batch[0] for name, batch in obs.items()}, info

    def _arrays(self, observation: Observation, words: Ints) -> ObservationArrays:
        """Convert a batch of observations to padded arrays that fit the observation space."""
        candidates, valid = observation.candidates, observation.valid
        geometry = observation.turn, candidates.elevation, candidates.distance
        columns = *geometry, observation.visited, candidates.sector
        arrays: dict[str, Any] = {
            "instruction": words,
            "action_mask": np.column_stack([np.ones(len(valid)), valid]),
            "candidates": np.where(valid[..., None], np.stack(columns, axis=2), 0),
            "position": observation.walk.position,
        }
        require(
            self._views.kind == "none" or getattr(observation, self._views.kind) is not None,
            f"the policy was trained on {self._views.kind}; pass `dataset.views(...)`",
        )
        if self._views.kind == "captions" and observation.captions is not None:
            arrays["captions"] = self.vocabulary.encode_captions(observation.captions)
        if self._views.kind == "features" and observation.features is not None:
            arrays["features"] = np.where(valid[..., None], observation.features, 0)
        return {name: _padded(array, self._spaces[name]) for name, array in arrays.items()}


def _flatten(obs: ObservationArrays) -> NDArray[np.float32]:
    """Join the parts of a batch of observations, in alphabetical order, into `[B, size]`."""
    parts = [obs[name].reshape(len(obs[name]), -1) for name in sorted(obs)]
    return np.concatenate(parts, axis=1, dtype=np.float32)


def _padded(batch: NDArray[Any], space: spaces.Space[Any]) -> NDArray[Any]:
    padded = np.zeros((len(batch), *(space.shape or ())), space.dtype)
    require(
        all(size <= limit for size, limit in zip(batch.shape, padded.shape, strict=True)),
        f"these episodes need an observation of {batch.shape[1:]}, and the space has {space.shape}",
    )
    padded[tuple(map(slice, batch.shape))] = batch
    return padded
