"""Use a trained agent one step at a time, in any simulator or on a robot.

A *journey* is one episode, in which the agent follows one instruction.
"""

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
from wayword.navigation.evaluation.calibration import Calibration, Uncertainty, update_uncertainty
from wayword.navigation.evaluation.settings import EvalSettings
from wayword.navigation.training.tokens.registry import ReturnStart
from wayword.navigation.training.trained import Trained, load_trained


@dataclass(frozen=True)
class Candidate:
    """A place that the agent can move to.

    Attributes:
        viewpoint: Any id, which must be the same each time that the place is a candidate.
        heading: Its direction in radians, in the building's frame: 0 is +y, and positive is right.
        elevation: Its angle above the horizon, in radians.
        distance: Its distance from the agent, in metres.
    """

    viewpoint: Hashable
    heading: float
    elevation: float
    distance: float


@dataclass(frozen=True)
class Decision:
    """The agent's choice at one step.

    Attributes:
        candidate: The candidate to move to, or `None` for STOP.
        probabilities: The probability of each candidate, in the order given.
        stop_probability: The probability of STOP. It and `probabilities` sum to 1.
        chance_of_success: The probability that the journey ends at its goal. It is `None` unless
            the agent was calibrated with the same `revisits` and `return_start` as this journey.
    """

    candidate: Candidate | None
    probabilities: tuple[float, ...]
    stop_probability: float
    chance_of_success: float | None = None

    @property
    def stop(self) -> bool:
        """Whether the agent chose STOP."""
        return self.candidate is None


class _Snapshot(NamedTuple):
    """The state of a journey before its last `step`, and the arguments of that call."""

    walk: Walk
    memory: Any
    uncertainty: Uncertainty | None
    candidates: tuple[Candidate, ...]
    keywords: dict[str, Any]


class Journey:
    """One episode, in which the agent follows one instruction a step at a time.

    Each move that the agent chooses is assumed to be made, unless `moved_to` corrects it.
    """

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
        self._instruction, self._viewpoint_numbers = instruction, {viewpoint: 0}
        self._walk = Walk.begin(np.array([0]), np.array([heading], dtype=np.float64))
        self._memory: Any = None
        self._uncertainty: Uncertainty | None = None
        self._snapshot: _Snapshot | None = None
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
            captions: For an agent trained on captions, 8 strings. String `i` describes the view at
                the heading `45° * i`.
            features: For an agent trained on image features, the features of the panorama's 36
                views, `[36, width]`.
            arrived: Tell a reward-conditioned agent that it is at the goal, by setting its reward
                token to 0.
        """
        require(not self._stopped, "the agent has stopped; start another journey")
        arrays = self._candidate_arrays(candidates)
        view_arrays = self._captions(captions), self._features(features, arrays)
        row, token = np.array([0]), np.array([float(not arrived)])  # A batch of one episode.
        observation = Observation(row, [self._instruction], self._walk, arrays, *view_arrays)
        keywords = {"captions": copy(captions), "features": copy(features), "arrived": arrived}
        memory = deepcopy(self._memory)  # An agent may change its memory in place.
        self._snapshot = _Snapshot(
            self._walk, memory, self._uncertainty, tuple(candidates), keywords
        )
        logits, self._memory = self._policy(observation, self._memory, token)
        action, logits = best_actions(logits, observation, self._rules)
        success_prob = None
        if self._calibration:
            metres_left = self._policy.metres_left(self._memory, count=1)
            self._uncertainty = update_uncertainty(
                self._uncertainty, observation, logits, action, metres_left
            )
            success_prob = float(
                self._calibration.success_probability(self._uncertainty, action)[0]
            )
        self._walk, self._stopped = self._walk.after(action, arrays), action[0] == STOP
        stop_prob, *move_probs = softmax(logits[0]).tolist()
        chosen = None if self._stopped else candidates[action[0] - 1]
        return Decision(chosen, tuple(move_probs[: len(candidates)]), stop_prob, success_prob)

    def moved_to(self, place: Hashable, *, heading: float | None = None) -> None:
        """Report where the robot really is after the last `step`, whatever the agent chose.

        Args:
            place: Where the robot is. Give one of the last step's candidates, or its id. For any
                other place, give a new `Candidate`, measured from where the robot stood. If the
                robot did not move, give the id of the place where it stood, and the last step is
                undone.
            heading: The robot's heading now, in radians. The default is the direction of its move.
        """
        snapshot = self._snapshot
        if snapshot is None:
            raise InputError("moved_to corrects a step, so call step first")
        require_radians(np.array([heading or 0.0]), "the heading")
        place_id = place.viewpoint if isinstance(place, Candidate) else place
        offered = {candidate.viewpoint: candidate for candidate in snapshot.candidates}
        if isinstance(place, Candidate):
            self._candidate_arrays([place])  # Raises if the candidate's geometry is invalid.
            offered[place_id] = place
        has_stayed = self._viewpoint_numbers.get(place_id) == snapshot.walk.viewpoint[0]
        require(
            has_stayed or place_id in offered,
            f"{place_id!r} is neither where the agent stood nor one of its candidates; give a "
            "Candidate, with its direction and distance from there",
        )
        self._walk, self._uncertainty = snapshot.walk, snapshot.uncertainty
        self._memory = deepcopy(snapshot.memory)
        self._stopped = False
        if not has_stayed:
            # Repeat the step, so that the agent's memory has the real move among its candidates.
            candidates = list(offered.values())
            self.step(candidates, **snapshot.keywords)
            action = np.array([1 + list(offered).index(place_id)])
            self._walk = snapshot.walk.after(action, self._candidate_arrays(candidates))
            self._stopped = False
        if heading is not None:
            self._walk = replace(self._walk, facing=np.array([heading], dtype=np.float64))

    def _candidate_arrays(self, candidates: Sequence[Candidate]) -> Candidates:
        # With no candidates, the arrays hold one candidate that is padding.
        rows = [(c.heading, c.elevation, c.distance) for c in candidates] or [(0, 0, 0)]
        geometry = np.array(rows, dtype=np.float64)
        heading, elevation, distance = geometry.T
        require(
            np.isfinite(geometry).all() and (distance >= 0).all(),
            "each candidate needs a finite heading and elevation, and a distance of 0 or more",
        )
        require_radians(heading, "a candidate's heading")
        require_radians(elevation, "a candidate's elevation", np.pi / 2 + 0.01)
        numbers = [
            self._viewpoint_numbers.setdefault(c.viewpoint, len(self._viewpoint_numbers))
            for c in candidates
        ]
        viewpoint = np.array([numbers or [NOWHERE]])
        return Candidates.towards(viewpoint, heading[None], elevation[None], distance[None])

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
        self, features: ArrayLike | None, candidates: Candidates
    ) -> NDArray[np.float32] | None:
        if self._spec.views != "features":
            require(features is None, "this agent was not trained on image features")
            return None
        shape = VIEWS, self._spec.feature_width
        if features is None or np.shape(features) not in (shape, (VIEWS, self._file_width)):
            raise InputError(f"this agent was trained on image features: give an array {shape}")
        return np.asarray(features, dtype=np.float32)[candidates.view, : self._spec.feature_width]


@dataclass(frozen=True, eq=False)
class Navigator:
    """A trained agent. Step it by hand with `start`, or give its `policy` to `evaluate`."""

    trained: Trained
    policy: AgentPolicy
    calibrations: dict[Revisits, Calibration | None] = field(default_factory=dict)

    def start(
        self, instruction: str, viewpoint: Hashable, heading: float, *, revisits: Revisits = "allow"
    ) -> Journey:
        """Begin a journey at `viewpoint`, facing `heading` in the candidates' frame.

        Args:
            instruction: The text to follow.
            viewpoint: The id of the starting place, of the same kind as the candidates' ids.
            heading: The starting heading, in radians: 0 is +y, and positive turns right.
            revisits: With `forbid`, the agent revisits a viewpoint only if it has no other move.
        """
        require(isinstance(instruction, str), "the instruction must be a string")
        require_radians(np.array([heading]), "the heading")
        self.trained.vocabulary.warn_of_unreadable((instruction,), self.trained.spec.max_words)
        return Journey(self, instruction, viewpoint, heading, Rules(revisits=revisits))


def load(
    run: str | PathLike[str], *, device: str | None = "cpu", return_start: ReturnStart = "longest"
) -> Navigator:
    """Load a trained agent from its run folder. The training data and the log are not needed.

    Loading a custom agent imports that agent's Python module, so load only runs that you trust.
    """
    trained = load_trained(run, device)
    settings = EvalSettings(split="", return_start=return_start)
    calibrations = {
        revisits: trained.calibration(replace(settings, revisits=revisits))
        for revisits in get_args(Revisits)
    }
    return Navigator(trained, trained.policy(return_start), calibrations)
