"""Convert a task's observations to the inputs of PPO's network."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from wayword.common.arrays import Arrays, Ints
from wayword.common.errors import InputError, require
from wayword.envs.babyai.environment import MISSION_WORDS, cell_kinds
from wayword.envs.protocol import Spaces
from wayword.envs.stacks import is_a
from wayword.ppo.actions import ActionSpace
from wayword.rewards.task import Task
from wayword.text.hashing import hashed_words

Kind = Literal["numbers", "choices", "image", "image-last", "cells", "mission", "grid", "text"]

SMALLEST_IMAGE = 36
"""The minimum height and width of an image. Below it, the convolutions' output would be empty."""

MAX_INPUTS = 2**18

MAX_TEXT_WORDS = 256

_LARGE_OFFSET = 1000
"""A feature is centred if the magnitude of its mean in the first batch exceeds this.

Otherwise, converting it to float32 would round away its small changes.
"""


@dataclass(frozen=True)
class Part:
    """One array of an observation.

    Attributes:
        path: The keys that lead to the array in a `Dict` or `Tuple` observation.
        kind: How the array is encoded. `numbers` are used as they are, and `choices` are one-hot
            encoded. `image` is channels-first and `image-last` is channels-last; either may be a
            stack of frames. `cells` and `mission` are BabyAI's ids, and `grid` is MiniGrid's view.
        shape: The shape of the array in one observation.
        counts: For `choices`, how many values each entry can take. For `text`, the maximum number
            of words.
        starts: For `choices`, the lowest value of each entry.
        origin: For `numbers` with a large mean, the offset to subtract before casting to float32.
        scale: For an image, the factor that brings white to 255.
    """

    path: tuple[str | int, ...]
    kind: Kind
    shape: tuple[int, ...]
    counts: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()
    origin: tuple[float, ...] = ()
    scale: int = 1

    @property
    def sides(self) -> tuple[int, ...]:
        """An image's height and width, or `()` if this part is not an image."""
        return {"image": self.shape[-2:], "image-last": self.shape[-3:-1]}.get(self.kind, ())

    @property
    def width(self) -> int:
        """The number of entries that this part adds to the network's input vector."""
        return {"numbers": prod(self.shape), "choices": sum(self.counts)}.get(self.kind, 0)

    def taken_from(self, observations: Any) -> NDArray[Any]:
        """Take this part out of one observation, or out of a batch."""
        for key in self.path:
            observations = observations[key]
        return np.asarray(observations)


@dataclass(frozen=True)
class Preprocessor:
    """A task's observation and action spaces, as plain values that a run can store.

    Attributes:
        parts: The arrays that make up an observation.
        progress: The width of a one-hot input that tells the agent how many steps of its
            instruction it has completed. It is 0 if the agent has no such input.
        novel: How many leading entries of the input vector RND reads to measure novelty.
        actions: The action space.
    """

    parts: tuple[Part, ...]
    progress: int
    novel: int
    actions: ActionSpace

    @classmethod
    def of(
        cls,
        observed: Space[Any],
        actions: Space[Any],
        progress: int = 0,
        kinds: Collection[str] = (),
        novel: int | None = None,
        trained: Preprocessor | None = None,
    ) -> Preprocessor:
        """Build a preprocessor from one environment's spaces, or refuse spaces that it cannot read.

        `kinds` are the observation keys that hold BabyAI's ids. `trained` is an existing network's
        preprocessor. Any array that `trained` reads as a flat vector stays a flat vector in the
        result, even if it looks like an image.
        """
        flat_paths = {p.path for p in trained.parts if p.kind == "numbers"} if trained else set()
        parts = _with_one_image_size(
            [
                _as_numbers(part) if part.sides and part.path in flat_paths else part
                for part in _parts(observed, (), kinds)
            ]
        )
        width = sum(part.width for part in parts)
        require(
            0 < sum(part.width or prod(part.shape) for part in parts) <= MAX_INPUTS,
            f"the observation must hold from 1 to {MAX_INPUTS:,} numbers",
        )
        novel = min(width, novel or width)
        return cls(parts, progress, novel, ActionSpace.of(actions))

    @classmethod
    def for_task(
        cls, task: Task, sees_progress: bool, trained: Preprocessor | None = None
    ) -> Preprocessor:
        """Build the preprocessor of a task. `Preprocessor.of` describes the argument `trained`."""
        environment = task.environment
        matcher = environment.matcher(1) if sees_progress else None
        observed, actions, _ = environment.spaces
        kinds, novel = environment.input_kinds, environment.novel_features
        return cls.of(observed, actions, matcher.steps + 1 if matcher else 0, kinds, novel, trained)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Preprocessor:
        """Undo `dataclasses.asdict`."""
        parts = tuple(Part(**_with_tuples(part)) for part in saved["parts"])
        actions = ActionSpace(**_with_tuples(saved["actions"]))
        return cls(parts, saved["progress"], saved["novel"], actions)

    def centred_on(self, observations: Any) -> Preprocessor:
        """Return a copy that centres each feature whose mean in `observations` is very large."""

        def centred(part: Part) -> Part:
            mean = part.taken_from(observations).reshape(-1, part.width).mean(axis=0, dtype=float)
            is_far = np.isfinite(mean) & (abs(mean) > _LARGE_OFFSET)
            origin = np.where(is_far, mean, 0).tolist() if is_far.any() else []
            return replace(part, origin=tuple(origin))

        parts = (centred(p) if p.kind == "numbers" and p.width else p for p in self.parts)
        return replace(self, parts=tuple(parts))

    @property
    def width(self) -> int:
        """The number of entries in the network's input vector."""
        return sum(part.width for part in self.parts) + self.progress

    @property
    def image(self) -> tuple[int, ...] | None:
        """The shape `(channels, height, width)` of all images stacked, or `None` with no image."""
        images = [part for part in self.parts if part.sides]
        channels = sum(prod(part.shape) // prod(part.sides) for part in images)
        return (channels, *images[0].sides) if images else None

    @property
    def colours(self) -> int:
        """The number of channels of one frame: 3 for RGB, or 1 for a stack of grey frames."""
        last = [part for part in self.parts if part.sides][-1]
        channels = last.shape[-1:] if last.kind == "image-last" else last.shape[-3:-2]
        return 3 if channels == (3,) else 1

    @property
    def cells(self) -> int:
        """The number of cells in a BabyAI or MiniGrid view, or 0 if there is no such view."""
        return sum(prod(part.shape[:2]) for part in self.parts if part.kind in ("cells", "grid"))

    @property
    def is_grid(self) -> bool:
        """Whether the observation has MiniGrid's view. If so, its first text is the mission."""
        return any(part.kind == "grid" for part in self.parts)

    @property
    def texts(self) -> int:
        """The number of texts in an observation, other than MiniGrid's mission."""
        return sum(part.kind == "text" for part in self.parts) - self.is_grid

    def adapted(self, task: Task, sees_progress: bool, error_prefix: str) -> Preprocessor:
        """Return a copy that encodes observations the same way, with the action bounds of `task`.

        If the spaces of `task` have other shapes, raise an `InputError` with `error_prefix`.
        """
        other = self.for_task(task, sees_progress, self)
        other_shapes = other._shapes()
        for name, shape in self._shapes().items():
            require(
                shape == other_shapes[name],
                f"{error_prefix}: its {name} are {shape}, and here they are {other_shapes[name]}",
            )
        return replace(other, parts=self.parts)

    def _shapes(self) -> dict[str, str]:
        parts = (
            f"{''.join(f'[{k!r}]' for k in p.path)} {p.kind} {p.counts or p.shape}"
            for p in self.parts
        )
        return {
            "observations": ",".join(parts).strip(),
            "actions": str(self.actions),
            "steps shown by --see-progress": str(max(self.progress - 1, 0)),
        }

    def encode(self, observations: Any, completed_steps: Ints | None = None) -> Arrays:
        """Turn a batch of observations, and each episode's `completed_steps`, into inputs."""
        inputs: Arrays = {}
        vector, images, texts = [], [], []
        for part in self.parts:
            array = part.taken_from(observations).reshape(-1, *part.shape)
            if part.kind == "numbers":
                flat = array.reshape(len(array), -1)
                vector.append(flat - np.array(part.origin) if part.origin else flat)
            elif part.kind == "choices":
                offsets = np.cumsum(part.counts) - part.counts - part.starts
                flat = array.reshape(len(array), -1).astype(np.int64, casting="same_kind")
                vector.append(_one_hot(flat + offsets, part.width))
            elif part.sides:
                array = np.moveaxis(array, -1, -3) if part.kind == "image-last" else array
                array = array if array.dtype == np.uint8 else array.astype(np.float32)
                array = array if part.scale == 1 else array * part.scale
                images.append(array.reshape(len(array), -1, *part.sides))
            elif part.kind == "text":
                length = max(p.counts[0] for p in self.parts if p.kind == "text")
                word_ids = [hashed_words(text, length) for text in array.tolist()]
                texts.append(np.array(word_ids, np.int32))
            elif part.kind == "grid":
                inputs["cells"] = cell_kinds(array).reshape(len(array), -1)
            else:
                inputs[part.kind] = array
        if self.is_grid:
            inputs["mission"] = texts.pop(0)
        if texts:
            inputs["text"] = np.stack(texts, axis=1)
        if images:
            inputs["image"] = np.concatenate(images, axis=1) if len(images) > 1 else images[0]
        if self.progress and completed_steps is not None:
            vector.append(_one_hot(completed_steps[:, None], self.progress))
        columns = vector or [np.empty((len(array), 0))]
        return inputs | {"vector": np.concatenate(columns, axis=1, dtype=np.float32)}


def is_continuous_control(env_spaces: Spaces) -> bool:
    """Whether a task's actions are a `Box`, and no part of its observation is an image."""
    preprocessor = Preprocessor.of(env_spaces.observation, env_spaces.action)
    return not (preprocessor.actions.counts or preprocessor.image)


def _parts(
    space: Space[Any], path: tuple[str | int, ...], kinds: Collection[str]
) -> Iterator[Part]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        inner = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        has_mission = isinstance(space, spaces.Dict) and is_a(space.get("mission"), "MissionSpace")
        for key, part in inner:
            if has_mission and key == "image" and _is_grid(part):
                yield Part((*path, key), "grid", tuple(map(int, part.shape or ())))
            else:
                yield from _parts(part, (*path, key), kinds)
    elif isinstance(space, spaces.Text):
        yield Part(path, "text", (), (min(space.max_length, MAX_TEXT_WORDS),))
    elif is_a(space, "MissionSpace"):
        yield Part(path, "text", (), (MISSION_WORDS,))
    elif isinstance(space, spaces.Discrete):
        yield Part(path, "choices", (), (int(space.n),), (int(space.start),))
    elif isinstance(space, spaces.MultiDiscrete):
        counts, starts = (tuple(array.ravel().tolist()) for array in (space.nvec, space.start))
        yield Part(path, "choices", space.shape, counts, starts)
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        shape = tuple(map(int, space.shape))
        if path and path[0] in kinds:
            yield Part(path, "cells" if path == ("cells",) else "mission", shape)
        else:
            yield _box(space, path, shape)
    else:
        where = "".join(f"[{key!r}]" for key in path)
        raise InputError(
            f"observation{where} is a {type(space).__name__}; the learner reads Box, Discrete, "
            "MultiDiscrete, MultiBinary and Text spaces, alone or in a Dict or Tuple"
        )


def _is_grid(space: Space[Any]) -> bool:
    """Return whether MiniGrid's `image` holds cell codes. A wrapper may make it pixels instead."""
    shape = space.shape or ()
    return space.dtype == np.uint8 and shape[2:] == (3,) and min(shape[:2]) < SMALLEST_IMAGE


def _box(space: Space[Any], path: tuple[str | int, ...], shape: tuple[int, ...]) -> Part:
    """Classify a `Box` as an image or as numbers.

    An image has sides of at least `SMALLEST_IMAGE`. It holds bytes, or floats whose bounds are
    `[0, 1]` or `[0, 255]`.
    """
    scale = 1 if space.dtype == np.uint8 else 0  # A scale of 0 means that it is not an image.
    if isinstance(space, spaces.Box) and space.low.dtype.kind == "f" and not space.low.any():
        scale = 255 if (space.high == 1).all() else int((space.high == 255).all())
    if scale and len(shape) >= 2 and min(shape[-2:]) >= SMALLEST_IMAGE:
        return Part(path, "image", shape, scale=scale)
    if scale and len(shape) >= 3 and min(shape[-3:-1]) >= SMALLEST_IMAGE:
        return Part(path, "image-last", shape, scale=scale)
    return Part(path, "numbers", shape)


def _as_numbers(part: Part) -> Part:
    return Part(part.path, "numbers", part.shape)


def _with_one_image_size(parts: list[Part]) -> tuple[Part, ...]:
    """Ensure that all images have one height and width, since they share the convolutions.

    An array that is 2-D, or ranges from 0 to 1, may be something other than an image. If its size
    differs from the other images' size, it is read as flat numbers. Any other image of a different
    size is refused.
    """

    def must_stay_image(part: Part) -> bool:
        return len(part.shape) > 2 and part.scale == 1

    images = sorted((part for part in parts if part.sides), key=must_stay_image, reverse=True)
    other_sizes = [part for part in images if part.sides != images[0].sides]
    require(
        not any(map(must_stay_image, other_sizes)),
        "the observation's images differ in height or width; resize them to one size",
    )
    return tuple(_as_numbers(part) if part in other_sizes else part for part in parts)


def _one_hot(columns: Ints, width: int) -> NDArray[np.float32]:
    hot = np.zeros((len(columns), width), dtype=np.float32)
    np.put_along_axis(hot, columns, 1.0, axis=1)
    return hot


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()
    }
