"""Use a video-language model as a matcher, whether wayword trained it or a user supplies it.

A matcher scores how well the agent's latest frames (a clip) match each sentence of an instruction.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from wayword.common.arrays import Bools, Floats, Ints
from wayword.common.errors import require, user_code_error
from wayword.envs.matchers import WINDOW
from wayword.envs.transitions import Infos, Transitions

Array = NDArray[Any]
Camera = Callable[[str], Array]

_MAX_CACHE_BYTES = 2**27
_MAX_CACHE_KEYS = 2**19
"""The caches of encoded frames and of scores are emptied when they outgrow these limits."""


class ClipModel(Protocol):
    """A model that scores how well clips match sentences.

    Attributes:
        frames: The number of frames in a clip, or 0 if the model reads no frames.
        every: The number of agent steps between two frames of a clip, and between two scores.
        actions: How many of the agent's latest actions the model reads. Only Montezuma's Revenge
            supports more than 0.
        calibration: The model's scores for held-out clips with their correct sentences, if known.
    """

    @property
    def frames(self) -> int: ...
    @property
    def every(self) -> int: ...
    @property
    def actions(self) -> int: ...
    @property
    def calibration(self) -> Sequence[float]: ...

    def encode_frames(self, frames: Sequence[Array]) -> Sequence[Array]:
        """Encode each frame as the array that `score` takes for it."""

    def score(self, seen: Array, actions: Ints, sentences: Sequence[str]) -> Floats:
        """Return scores `[N, S]` from `seen[N, frames, ...]` and `actions[N, actions]`.

        `seen` holds the encoded frames. Frames and actions are ordered from oldest to newest.
        """


@dataclass(frozen=True)
class FrameMatcher:
    """Turn a function of frames and text, such as a CLIP similarity, into a reward.

    Attributes:
        function: A function from clips `[N, frames, height, width, 3]` and a list of `S` sentences
            to scores `[N, S]` from 0 to 1. It must be deterministic, since scores are cached.
        frames: The number of frames in a clip.
        every: The number of agent steps between two frames of a clip, and between two scores.
        calibration: The function's scores for some clips with their correct sentences. Only
            `--repair conformal` requires them.
    """

    function: Callable[[Array, list[str]], Any]
    frames: int = 4
    every: int = WINDOW
    calibration: Sequence[float] = ()

    def __post_init__(self) -> None:
        require(callable(self.function), "a FrameMatcher takes a function of clips and sentences")
        for name in "frames", "every":
            value = getattr(self, name)
            require(type(value) is int and 0 < value <= 256, f"{name} must be from 1 to 256")

    @property
    def actions(self) -> int:
        """The number of recent actions that the function reads, which is always 0."""
        return 0

    def encode_frames(self, frames: Sequence[Array]) -> Sequence[Array]:
        """Return a copy of each frame, since the function takes raw pixels.

        Args:
            frames: Images of shape `[height, width, 3]`.
        """
        return [frame.copy() for frame in frames]

    def score(self, seen: Array, actions: Ints, sentences: Sequence[str]) -> Floats:
        """Call the function, and check what it returns.

        Args:
            seen: The clips, `[N, frames, height, width, 3]`.
            actions: This is ignored, since the function reads no actions.
            sentences: The `S` sentences.

        Returns:
            Scores `[N, S]` from 0 to 1.
        """
        name = getattr(self.function, "__name__", "the matcher's function")
        try:
            scores = np.asarray(self.function(seen, list(sentences)), dtype=np.float64)
        except Exception as error:
            raise user_code_error(f"{name}:", error) from error
        shape = len(seen), len(sentences)
        require(
            scores.shape == shape,
            f"{name}: returned the shape {scores.shape}; [clips, sentences] is {shape}",
        )
        require(
            ((scores >= 0) & (scores <= 1)).all(),
            f"{name}: returned a score that is not from 0 to 1; rescale it",
        )
        return scores


class SharedOnCopy:
    """A base class for caches that `deepcopy` shares instead of copying.

    Such a cache may change only the speed of a reward, and never its value.
    """

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


@dataclass(frozen=True)
class _EncodedFrame(SharedOnCopy):
    digest: bytes
    encoding: Array


class CachedClipModel(SharedOnCopy):
    """A `ClipModel` with caches of its frame encodings and its clip scores."""

    def __init__(self, model: ClipModel, sentences: Sequence[str], camera: Camera | None) -> None:
        self.model, self._sentences, self.camera = model, tuple(sentences), camera
        self._by_scene: dict[str, _EncodedFrame] = {}
        self._by_digest: dict[bytes, _EncodedFrame] = {}
        self._scores: dict[Hashable, Floats] = {}
        self._bytes = 0

    def encode(self, transitions: Transitions, rows: list[int]) -> list[_EncodedFrame]:
        """Encode the current frame of each of the given environments."""
        if self._bytes > _MAX_CACHE_BYTES or len(self._by_scene) > _MAX_CACHE_KEYS:
            self._by_scene, self._by_digest, self._bytes = {}, {}, 0
        if self.camera is None:
            frames = [np.ascontiguousarray(transitions.frames[row]) for row in rows]
            return self._encode_cached(frames)
        scenes = transitions.info.column("scene")[rows].tolist()
        new_scenes = [scene for scene in dict.fromkeys(scenes) if scene not in self._by_scene]
        drawn = self._encode_cached([self.camera(scene) for scene in new_scenes])
        self._by_scene.update(zip(new_scenes, drawn, strict=True))
        return [self._by_scene[scene] for scene in scenes]

    def score(self, clips: Sequence[Sequence[_EncodedFrame]], actions: Ints) -> Floats:
        """Return the scores `[N, S]` of `N` clips, and run the model only on the uncached clips."""
        if len(self._scores) > _MAX_CACHE_KEYS:
            self._scores.clear()
        keys = [
            (*(frame.digest for frame in clip), clip_actions.tobytes())
            for clip, clip_actions in zip(clips, actions, strict=True)
        ]
        if uncached := {key: row for row, key in enumerate(keys) if key not in self._scores}:
            rows = list(uncached.values())
            seen = np.array([[frame.encoding for frame in clips[row]] for row in rows])
            scores = self.model.score(seen, actions[rows], self._sentences)
            self._scores.update(zip(uncached, scores, strict=True))
        return np.array([self._scores[key] for key in keys])

    def _encode_cached(self, frames: list[Array]) -> list[_EncodedFrame]:
        digests = [sha256(frame.data).digest() for frame in frames]
        pairs = zip(digests, frames, strict=True)
        if uncached := {digest: frame for digest, frame in pairs if digest not in self._by_digest}:
            encodings = self.model.encode_frames(list(uncached.values()))
            for digest, encoding in zip(uncached, encodings, strict=True):
                self._by_digest[digest] = _EncodedFrame(digest, encoding)
                self._bytes += encoding.nbytes
        return [self._by_digest[digest] for digest in digests]


class ClipMatcher:
    """Score each episode's latest clip against every sentence, once every `model.every` steps.

    At all other steps every score is 0. Early in an episode, a clip is padded with its first frame.

    `camera` draws a frame from the key `info["scene"]`, and is called only for uncached keys.
    Without a camera, the environment must render every frame.
    """

    def __init__(
        self, model: ClipModel, sentences: Sequence[str], num_envs: int, camera: Camera | None
    ) -> None:
        self.steps = len(sentences)  # These are the steps of the instruction, not time steps.
        self.needs_frames = camera is None
        self._cached_model = CachedClipModel(model, sentences, camera)
        self._clips: list[tuple[_EncodedFrame, ...]] = [()] * num_envs
        self._actions = np.zeros((num_envs, model.actions), dtype=np.int64)
        self._time = np.zeros(num_envs, dtype=np.int64)

    @property
    def model(self) -> ClipModel:
        return self._cached_model.model

    def latest(self, row: int) -> bytes:
        """Return the digest of the last frame that was scored in an environment."""
        return self._clips[row][-1].digest

    def picture(self, transitions: Transitions, row: int) -> Array:
        """Return the frame that the model receives for one environment's step."""
        if camera := self._cached_model.camera:
            return camera(transitions.info.column("scene")[row])
        return np.asarray(transitions.frames[row])

    def begin(self, rows: Bools, info: Infos) -> int:
        self._actions[rows], self._time[rows] = 0, 0
        for row in np.flatnonzero(rows):
            self._clips[row] = ()
        return self.steps

    def __call__(self, transitions: Transitions) -> Floats:
        model, scores = self.model, np.zeros((len(self._time), self.steps, 1))
        if model.actions:
            taken = transitions.info.column("action")
            self._actions = np.column_stack([self._actions[:, 1:], taken])
        self._time += 1
        if rows := np.flatnonzero(self._time % model.every == 0).tolist():
            frames = self._cached_model.encode(transitions, rows) if model.frames else ()
            for row, frame in zip(rows, frames, strict=False):
                clip = self._clips[row] or (frame,) * model.frames
                self._clips[row] = (*clip[1:], frame)
            clips = [self._clips[row] for row in rows]
            scores[rows, :, 0] = self._cached_model.score(clips, self._actions[rows])
        return scores
