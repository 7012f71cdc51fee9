"""Use a trained agent one step at a time, in any simulator or on a robot."""

from collections.abc import Hashable, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax

from wayword.common.arrays import Strings
from wayword.common.errors import InputError, require
from wayword.navigation.agents.policy import AgentPolicy
from wayword.navigation.buildings.geometry import SECTORS, VIEWS, require_radians
from wayword.navigation.buildings.graph import NOWHERE, Candidates
from wayword.navigation.buildings.observation import STOP, Observation, Walk
from wayword.navigation.buildings.rollout import Revisits, Rules, best_actions
from wayword.navigation.evaluation.chance import Calibration, Doubt, doubt_after
from wayword.navigation.training.settings import EvalSettings
from wayword.navigation.training.tokens.registry import ReturnStart
from wayword.navigation.training.trained import Trained, load_trained


@dataclass(frozen=True)
class Candidate:
    """A place that the agent can move to.

    Attributes:
        viewpoint: Any id, the same each time that the place is offered.
        heading: In radians, in the building's frame: 0 is +y, and positive turns right.
        elevation: In radians; positive is up.
        distance: In metres.
    """

    viewpoint: Hashable
    heading: float
    elevation: float
    distance: float


@dataclass(frozen=True)
class Decision:
    """What the agent chose.

    Attributes:
        candidate: The one to move to, or `None` for STOP.
        probabilities: Of each candidate, in the order given.
        stop_probability: Of STOP. With `probabilities` it sums to 1.
        chance_of_success: That it ends at its goal, or `None` if the run is not calibrated for
            this journey's `revisits` and `return_start`.
    """

    candidate: Candidate | None
    probabilities: tuple[float, ...]
    stop_probability: float
    chance_of_success: float | None = None

    @property
    def stop(self) -> bool:
        """Whether the agent chose STOP."""
        return self.candidate is None


class _Before(NamedTuple):
    """A journey as it stood when `step` was last called, and what that call was given."""

    walk: Walk
    memory: Any
    doubt: Doubt | None
    candidates: tuple[Candidate, ...]
    views: dict[str, Any]


class Journey:
    """One instruction being followed. Each chosen move is taken as made, unless `moved_to` says."""

    def __init__(
        self,
        navigator: "Navigator",
        instruction: str,
        viewpoint: Hashable,
        heading: float,
        rules: Rules,
    ) -> None:
        self._policy, self._spec, self._rules = navigator.policy, navigator.trained.spec, rules
        self._file_width = navigator.trained.file_width
        self._calibration = navigator.calibrations.get(rules.revisits)
        self._instruction, self._numbers = instruction, {viewpoint: 0}
        self._walk = Walk.begin(np.array([0]), np.array([heading], dtype=np.float64))
        self._memory: Any = None
        self._doubt: Doubt | None = None
        self._before: _Before | None = None
        self._stopped = False

    def step(
        self,
        candidates: Sequence[Candidate],
        *,
        captions: Sequence[str] | None = None,
        features: ArrayLike | None = None,
        arrived: bool = False,
    ) -> Decision:
        """Choose the next action.

        Args:
            candidates: Where the agent can go from here.
            captions: If it was trained on captions: 8 strings, number `i` for heading `45° * i`.
            features: If it was trained on image features: the panorama's, `[36, width]`.
            arrived: Give the token 0, which tells a conditioned agent that it is at the goal.
        """
        require(not self._stopped, "the agent has stopped; start another journey")
        ahead = self._arrays(candidates)
        seen = self._captions(captions), self._features(features, ahead)
        observation = Observation(np.array([0]), [self._instruction], self._walk, ahead, *seen)
        views = {"captions": copy(captions), "features": copy(features), "arrived": arrived}
        memory = deepcopy(self._memory)  # An agent may change it in place.
        self._before = _Before(self._walk, memory, self._doubt, tuple(candidates), views)
        logits, self._memory = self._policy(
            observation, self._memory, np.array([float(not arrived)])
        )
        action, logits = best_actions(logits, observation, self._rules)
        chance = None
        if self._calibration:
            left = self._policy.metres_left(self._memory, 1)
            self._doubt = doubt_after(self._doubt, observation, logits, action, left)
            chance = float(self._calibration.chance(self._doubt, action)[0])
        self._walk, self._stopped = self._walk.after(action, ahead), action[0] == STOP
        stop, *moves = softmax(logits[0]).tolist()
        chosen = None if self._stopped else candidates[action[0] - 1]
        return Decision(chosen, tuple(moves[: len(candidates)]), stop, chance)

    def moved_to(self, place: Hashable, *, heading: float | None = None) -> None:
        """Say where the robot really is after the last `step`, whatever the agent chose there.

        Args:
            place: The id of the place where it stood, if the move was blocked; the step is then
                forgotten. Or one of that step's candidates, or its id. Or a new `Candidate`, as
                seen from where it stood.
            heading: The way that it now faces, in radians. The default is along its move.
        """
        before = self._before
        if before is None:
            raise InputError("moved_to corrects a step, and there has been none")
        require_radians(np.array([heading or 0.0]), "the heading")
        name = place.viewpoint if isinstance(place, Candidate) else place
        offered = {candidate.viewpoint: candidate for candidate in before.candidates}
        if isinstance(place, Candidate):
            self._arrays([place])
            offered[name] = place
        has_stayed = self._numbers.get(name) == before.walk.viewpoint[0]
        require(
            has_stayed or name in offered,
            f"{name!r} is neither where the agent stood nor one of its candidates; give a "
            "Candidate, with its direction and distance from there",
        )
        self._walk, self._memory, self._doubt = before.walk, deepcopy(before.memory), before.doubt
        self._stopped = False
        if not has_stayed:
            # The agent's memory must hold the move that was made among those that it saw.
            candidates = list(offered.values())
            self.step(candidates, **before.views)
            action = np.array([1 + list(offered).index(name)])
            self._walk, self._stopped = before.walk.after(action, self._arrays(candidates)), False
        if heading is not None:
            self._walk = replace(self._walk, facing=np.array([heading], dtype=np.float64))

    def _arrays(self, candidates: Sequence[Candidate]) -> Candidates:
        geometry = np.array(
            [(c.heading, c.elevation, c.distance) for c in candidates] or [(0, 0, 0)],
            dtype=np.float64,
        )
        require(
            np.isfinite(geometry).all() and (geometry[:, 2] >= 0).all(),
            "each candidate needs a finite heading and elevation, and a distance of 0 or more",
        )
        require_radians(geometry[:, 0], "a candidate's heading")
        require_radians(geometry[:, 1], "a candidate's elevation", np.pi / 2 + 0.01)
        numbers = [self._numbers.setdefault(c.viewpoint, len(self._numbers)) for c in candidates]
        return Candidates.towards(np.array([numbers or [NOWHERE]]), *geometry.T[:, None])

    def _captions(self, captions: Sequence[str] | None) -> Strings | None:
        if self._spec.views != "captions":
            require(captions is None, "this agent was not trained on captions")
            return None
        array = np.array([captions], dtype=object)
        require(
            array.shape == (1, SECTORS) and all(isinstance(text, str) for text in array.flat),
            f"this agent was trained on captions: give {SECTORS} strings, one for each sector",
        )
        return array

    def _features(
        self, features: ArrayLike | None, ahead: Candidates
    ) -> NDArray[np.float32] | None:
        if self._spec.views != "features":
            require(features is None, "this agent was not trained on image features")
            return None
        shape = VIEWS, self._spec.feature_width
        if features is None or np.shape(features) not in (shape, (VIEWS, self._file_width)):
            raise InputError(f"this agent was trained on image features: give an array {shape}")
        return np.asarray(features, dtype=np.float32)[ahead.view, : shape[1]]


@dataclass(frozen=True, eq=False)
class Navigator:
    """A trained agent. `start` steps it by hand, and `policy` is for `evaluate` and `rollout`."""

    trained: Trained
    policy: AgentPolicy
    calibrations: dict[Revisits, Calibration | None] = field(default_factory=dict)

    def start(
        self, instruction: str, viewpoint: Hashable, heading: float, *, revisits: Revisits = "allow"
    ) -> Journey:
        """Begin at `viewpoint`, facing `heading` in the frame that the candidates will use.

        Args:
            instruction: The text to follow.
            viewpoint: Any id of the place, as the candidates will use.
            heading: In radians: 0 is +y, and positive turns right.
            revisits: With `forbid`, the agent does not return to a viewpoint unless it has no other
                way.
        """
        require(isinstance(instruction, str), "the instruction must be a string")
        require_radians(np.array([heading]), "the heading")
        self.trained.vocabulary.warn_of_unreadable((instruction,), self.trained.spec.max_words)
        return Journey(self, instruction, viewpoint, heading, Rules(revisits=revisits))


def load(
    run: str | PathLike[str], *, device: str | None = "cpu", return_start: ReturnStart = "longest"
) -> Navigator:
    """Open a run folder. It may have been moved, and neither its data nor its log is needed.

    A run of a user's agent imports that agent's module, so open only runs that you trust.
    """
    trained = load_trained(run, device)
    settings = EvalSettings(split="", return_start=return_start)
    calibrations = {
        revisits: trained.calibration(replace(settings, revisits=revisits))
        for revisits in get_args(Revisits)
    }
    return Navigator(trained, trained.policy(return_start), calibrations)
