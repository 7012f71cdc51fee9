"""Observations as padded tensors, which are the input of every torch agent."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wayword.common.arrays import Ints
from wayword.common.errors import InputError
from wayword.navigation.buildings.geometry import SECTORS, wrap
from wayword.navigation.buildings.observation import STOP, Observation

_SECTOR_HEADINGS = np.arange(SECTORS) * (2 * np.pi / SECTORS)

_TYPICAL_EDGE = 2.25
"""The mean length of an edge in Matterport3D, in metres."""


@dataclass(frozen=True)
class Steps:
    """`T` consecutive steps of `B` episodes, each with up to `K` candidates.

    A candidate is a neighbouring viewpoint that the agent can move to. A sector is one of the
    panorama's 8 directions. An instruction has up to `L` words, and a caption up to `W`. Angles are
    in radians, with right and up positive. Distances are in metres.

    Attributes:
        words: `[B, L]`: the instruction's word ids. The first is `[CLS]`, and padding is 0.
        valid: `[B, T, K]`: false for a candidate that is padding.
        turn: `[B, T, K]`: each candidate's heading, relative to the agent's heading.
        elevation: `[B, T, K]`: each candidate's angle above the horizon.
        distance: `[B, T, K]`: each candidate's distance from the agent.
        age: `[B, T, K]`: steps since the agent last stood on the candidate, or 0 if it never has.
        sector: `[B, T, K]`: the index of the sector that the candidate lies in.
        last_action: `[B, T]`: the action that led to this step; 0 at an episode's start.
        step: `[B, T]`: the number of moves made so far.
        facing: `[B, T]`: how far the agent has turned since the start.
        position: `[B, T, 3]`: the agent's offset from its starting pose: right, ahead and up.
        captions: `[B, T, 8, W]`: the word ids of the 8 sectors' captions, or `None`.
        features: `[B, T, K, width]`: image features of each candidate's view, or `None`.
        viewpoint: `[B, T]`: the id of the agent's viewpoint. Compare ids only for equality.
        candidate: `[B, T, K]`: the id of each candidate's viewpoint, and -1 for padding.
        sector_turn: `[B, T, 8]`: each sector's heading, relative to the agent's heading.
        position_in_moves: `[B, T, 3]`: the `position` if each move had a length of 1.
    """

    words: Tensor
    valid: Tensor
    turn: Tensor
    elevation: Tensor
    distance: Tensor
    age: Tensor
    sector: Tensor
    last_action: Tensor
    step: Tensor
    facing: Tensor
    position: Tensor
    captions: Tensor | None = None
    features: Tensor | None = None
    viewpoint: Tensor | None = None
    candidate: Tensor | None = None
    sector_turn: Tensor | None = None
    position_in_moves: Tensor | None = None

    @classmethod
    def stack(
        cls, observations: Sequence[Observation], words: Ints, captions: Ints | None
    ) -> Steps:
        """Stack consecutive observations, whose instructions and captions are already word ids.

        Args:
            observations: The observation at each of the `T` steps.
            words: The instructions' word ids, `[B, L]`.
            captions: The captions' word ids, `[B, T, 8, W]`, or `None`.
        """
        rows = [_arrays(observation) for observation in observations]
        arrays = {name: np.stack([row[name] for row in rows], axis=1) for name in rows[0]}
        arrays["words"] = words
        if captions is not None:
            arrays["captions"] = captions
        return cls(**{name: _tensor(array) for name, array in arrays.items()})

    @property
    def allowed(self) -> Tensor:
        """`[B, T, 1 + K]`: the actions that exist, STOP first."""
        return torch.nn.functional.pad(self.valid, (1, 0), value=True)

    @property
    def visited(self) -> Tensor:
        """`[B, T, K]`: whether the agent has stood on each candidate."""
        return self.age > 0

    @property
    def going(self) -> Tensor:
        """`[B, T]`: false for the steps that pad an episode after its end."""
        return (self.last_action != STOP) | (self.step == 0)

    def at(self, step: int) -> Steps:
        """Return one of the steps, with `T` = 1.

        Args:
            step: The index of the step, from 0.
        """
        tensors = {name: tensor[:, step : step + 1] for name, tensor in self._tensors().items()}
        return Steps(**tensors | {"words": self.words})  # The words have no step dimension.

    def to(self, device: torch.device | str) -> Steps:
        """Return a copy on another device.

        Args:
            device: A torch device, or its name.
        """
        return Steps(**{name: tensor.to(device) for name, tensor in self._tensors().items()})

    def mirror(self, which: Tensor, swapped_words: Tensor) -> Steps:
        """Reflect some episodes from left to right, and swap their instructions' words to match.

        Args:
            which: `[B]`: true for the episodes to reflect.
            swapped_words: `[B, L]`: each instruction with left and right swapped.
        """
        sign = torch.where(which, -1.0, 1.0)[:, None]
        reflection = torch.nn.functional.pad(sign[..., None], (0, 2), value=1.0)  # (sign, 1, 1)
        in_moves = self.position_in_moves
        return replace(
            self,
            words=torch.where(which[:, None], swapped_words, self.words),
            turn=self.turn * sign[..., None],
            facing=self.facing * sign,
            position=self.position * reflection,
            position_in_moves=None if in_moves is None else in_moves * reflection,
            sector_turn=None if self.sector_turn is None else self.sector_turn * sign[..., None],
        )

    def without_lengths(self) -> Steps:
        """Return the steps as if all edges, including those already walked, were equally long."""
        if self.position_in_moves is None:
            raise InputError("these steps have no position_in_moves; make them with Steps.stack")
        return replace(
            self,
            distance=_TYPICAL_EDGE * self.valid,
            position=_TYPICAL_EDGE * self.position_in_moves,
        )

    def _tensors(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in vars(self).items() if tensor is not None}


def _arrays(observation: Observation) -> dict[str, NDArray[Any]]:
    walk, candidates, valid = observation.walk, observation.candidates, observation.valid
    arrays: dict[str, NDArray[Any]] = {
        "valid": valid,
        "turn": observation.turn * valid,
        "elevation": candidates.elevation,
        "distance": candidates.distance,
        "age": observation.age,
        "sector": candidates.sector,
        "last_action": walk.action,
        "step": np.full_like(walk.action, walk.step),
        "facing": wrap(walk.facing - walk.start_heading),
        "position": walk.position,
        "position_in_moves": walk.position_in_moves,
        "viewpoint": walk.viewpoint,
        "candidate": candidates.viewpoint,
        "sector_turn": wrap(_SECTOR_HEADINGS - walk.facing[:, None]),
    }
    return arrays | ({} if observation.features is None else {"features": observation.features})


def _tensor(array: NDArray[Any]) -> Tensor:
    return torch.from_numpy(array.astype(np.float32) if array.dtype == np.float64 else array)
