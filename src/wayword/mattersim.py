"""The Matterport3D simulator with rendering off, in pure Python. From wayword (MIT licence).

Saved as `MatterSim.py` on the import path, this file stands in for the C++ module. It needs only
the standard library of Python 3.6 or later, and has that module's batched and scalar APIs:

    sim.initialize()                                 sim.init()
    sim.newEpisode([scan], [viewpoint], [0], [0])    sim.newEpisode(scan, viewpoint, 0, 0)
    sim.makeAction([0], [1], [0])                    sim.makeAction(0, 1, 0)
    sim.getState()[0]                                sim.getState()

Heading 0 looks along +y and positive turns right. Positive elevation looks up. Both are radians.
"""

import copy
import gzip
import json
import math
import operator
import random
import time
import zlib
from array import array
from functools import lru_cache
from pathlib import Path
from typing import Any, Dict, List, NamedTuple, NoReturn, Optional, Sequence, Tuple

_FULL_TURN = 2 * math.pi
_VIEW_ANGLE = _FULL_TURN / 12  # The angle between two discretised views.
_MAX_FILE_BYTES = 2**29  # The most bytes read from a connectivity file, after decompression.
_READ_ERRORS = OSError, EOFError, zlib.error
_PARSE_ERRORS = ValueError, TypeError, LookupError, OverflowError, RecursionError


def _cannot_render(request: str) -> NoReturn:
    raise RuntimeError(
        f"MatterSim: {request} needs rendering, which this pure-Python MatterSim does not have. "
        "Call setRenderingEnabled(False) and use precomputed features, or build the C++ simulator."
    )


class ViewPoint(NamedTuple):
    """A viewpoint and its direction from the camera.

    `ix` is the viewpoint's index in the connectivity file, which also lists excluded viewpoints.
    """

    viewpointId: str
    ix: int
    x: float
    y: float
    z: float
    rel_heading: float
    rel_elevation: float
    rel_distance: float

    @property
    def point(self) -> List[float]:
        """The position, as the `init()` API gives it."""
        return [self.x, self.y, self.z]


class _Building:
    """A connectivity file: each viewpoint, and the heading, elevation and length of its edges."""

    def __init__(self, nodes: List[Any]) -> None:
        # Round positions to float32 as the C++ simulator does, to reproduce its angles.
        self.places = [
            ViewPoint(str(node["image_id"]), ix, x, y, z, 0.0, 0.0, 0.0)
            for ix, node in enumerate(nodes)
            for x, y, z in [array("f", node["pose"][3:12:4])]  # The 4x4 pose's translation.
        ]
        self.included = {p.viewpointId: p for p in self.places if nodes[p.ix]["included"]}
        self.edges = [
            [
                self._edge(place, self.places[ix])
                for ix in self._neighbours(node)
                if nodes[ix]["included"] and ix != place.ix
            ]
            for place, node in zip(self.places, nodes)
        ]

    @staticmethod
    def _neighbours(node: Any) -> List[int]:
        # A file from `wayword data import` lists the neighbours' indices. Matterport3D's own files
        # have a flag for each viewpoint instead.
        if "neighbours" in node:
            return list(node["neighbours"])
        return [ix for ix, is_joined in enumerate(node["unobstructed"]) if is_joined]

    @staticmethod
    def _edge(start: ViewPoint, end: ViewPoint) -> Tuple[ViewPoint, float, float, float]:
        x, y, z = array("f", [end.x - start.x, end.y - start.y, end.z - start.z])
        horizontal = math.hypot(x, y)
        return end, math.atan2(x, y), math.atan2(z, horizontal), math.hypot(horizontal, z)


@lru_cache(maxsize=None)
def _read_building(file: Path) -> _Building:
    try:
        with file.open("rb") as stream:
            is_zipped = stream.read(2) == b"\x1f\x8b"
            stream.seek(0)
            reader = gzip.GzipFile(fileobj=stream) if is_zipped else stream
            content = reader.read(_MAX_FILE_BYTES + 1)
        if len(content) > _MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {_MAX_FILE_BYTES >> 20} MiB")
        if content.lstrip().startswith(b"<"):
            raise ValueError("it is an HTML page; the download link was probably dead")
        return _Building(json.loads(content))
    except FileNotFoundError:
        raise ValueError(f"MatterSim: no file {file}; check the scan and setNavGraphPath") from None
    except (*_READ_ERRORS, *_PARSE_ERRORS) as error:
        raise ValueError(f"MatterSim: {file} is cut short or malformed ({error!r})") from None


def _find_navigable(
    building: _Building, ix: int, heading: float, elevation: float, half_fov: float
) -> Tuple[ViewPoint, ...]:
    """Return viewpoint `ix`, followed by its neighbours within `half_fov` radians of `heading`.

    The neighbours are sorted by their angle from the centre of the image.
    """
    in_view = []
    for neighbour, edge_heading, edge_elevation, distance in building.edges[ix]:
        turn = (edge_heading - heading + math.pi) % _FULL_TURN - math.pi
        if abs(turn) <= half_fov:
            identity_and_position, tilt = neighbour[:5], edge_elevation - elevation
            in_view.append(ViewPoint(*identity_and_position, turn, tilt, distance))
    in_view.sort(key=lambda point: math.hypot(point.rel_heading, point.rel_elevation))
    return (building.places[ix], *in_view)


# With discretised angles, the same arguments recur. The cache has room for all 36 views of every
# Matterport3D viewpoint.
_find_navigable_cached = lru_cache(maxsize=2**19)(_find_navigable)


class SimState:
    """The state of one agent.

    In the batched API, `getState` returns objects that later actions update in place. In the older
    `init()` API, it returns a copy. The C++ module behaves in the same way.
    """

    __slots__ = (
        "elevation",
        "heading",
        "location",
        "navigableLocations",
        "scanId",
        "step",
        "viewIndex",
    )

    def __init__(self) -> None:
        self.scanId = ""
        self.step = 0
        self.heading = 0.0
        self.elevation = 0.0
        self.viewIndex = 0
        self.location: Optional[ViewPoint] = None
        self.navigableLocations: List[ViewPoint] = []

    @property
    def rgb(self) -> NoReturn:
        """Raise an error, because this simulator does not render images."""
        _cannot_render("state.rgb")

    @property
    def depth(self) -> NoReturn:
        """Raise an error, because this simulator does not render depth."""
        _cannot_render("state.depth")


class Simulator:
    """A batch of agents on Matterport3D's graphs. Set it up, then call `initialize` or `init`."""

    def __init__(self) -> None:
        self._graph_path = "./connectivity"
        self._width, self._height, self._vfov = 320, 240, 0.8
        self._min_elevation, self._max_elevation = -0.94, 0.94
        self._is_discrete, self._is_restricted, self._is_scalar = False, True, False
        self._batch_size = 1
        self._random = random.Random(1)
        self._states: List[SimState] = []
        self._buildings: List[_Building] = []
        self._navigable: List[Tuple[ViewPoint, ...]] = []
        self.resetTimers()

    def setNavGraphPath(self, path: str) -> None:
        """Set the folder of connectivity files. This is ignored after initialisation."""
        if not self._states:
            self._graph_path = path

    def setDiscretizedViewingAngles(self, value: bool) -> None:
        """Snap the camera to 12 headings and 3 elevations.

        Any non-zero turn or tilt then becomes a step of 30°. This is ignored after initialisation.
        """
        if not self._states:
            self._is_discrete = bool(value)

    def setRestrictedNavigation(self, value: bool) -> None:
        """Offer only the neighbours in the field of view. This is ignored after initialisation."""
        if not self._states:
            self._is_restricted = bool(value)

    def setBatchSize(self, size: int) -> None:
        """Set the number of agents. This is ignored after initialisation."""
        if operator.index(size) < 1:
            raise ValueError(f"MatterSim: the batch size must be at least 1, not {size}")
        if not self._states:
            self._batch_size = size

    def setCameraResolution(self, width: int, height: int) -> None:
        """Set the resolution, whose aspect ratio decides the horizontal field of view."""
        if width <= 0 or height <= 0:
            raise ValueError(f"MatterSim: the resolution must be positive, not {width}x{height}")
        self._width, self._height = width, height

    def setCameraVFOV(self, vfov: float) -> None:
        """Set the vertical field of view, in radians."""
        self._vfov = vfov

    def setElevationLimits(self, lowest: float, highest: float) -> bool:
        """Limit the elevation when angles are not discretised. Return whether limits are valid."""
        is_valid = -math.pi / 2 < lowest < 0 < highest < math.pi / 2
        if is_valid:
            self._min_elevation, self._max_elevation = lowest, highest
        return is_valid

    def setSeed(self, seed: int) -> None:
        """Seed the random episodes. They differ from the C++ module's, even with the same seed."""
        self._random.seed(operator.index(seed))

    def setRenderingEnabled(self, value: bool) -> None:
        """Accept `False`, and raise an error for `True`, since nothing is rendered."""
        if value:
            _cannot_render("setRenderingEnabled(True)")

    def setDepthEnabled(self, value: bool) -> None:
        """Accept `False`, and raise an error for `True`, since no depth is rendered."""
        if value:
            _cannot_render("setDepthEnabled(True)")

    def setDatasetPath(self, path: str) -> None:
        """Do nothing, since no images are read."""

    def setPreloadingEnabled(self, value: bool) -> None:
        """Do nothing, since no images are read."""

    def setCacheSize(self, size: int) -> None:
        """Do nothing, since no images are read."""

    def initialize(self) -> None:
        """Initialise the batched API, whose methods take and return lists."""
        self._start(is_scalar=False)

    def init(self) -> None:
        """Initialise the older API, whose methods take scalars and return one state."""
        self._start(is_scalar=True)

    def close(self) -> None:
        """End the episodes, so that the simulator can be set up again."""
        self._states, self._buildings, self._navigable = [], [], []

    def newEpisode(
        self, scanId: Any, viewpointId: Any = "", heading: Any = 0.0, elevation: Any = 0.0
    ) -> None:
        """Put each agent at a viewpoint. After `init()`, an empty `viewpointId` picks at random."""
        if not self._states:
            self._start(is_scalar=isinstance(scanId, str))
        if self._is_scalar and viewpointId == "":
            viewpointId = self._random_viewpoint(scanId)
        scans, names, headings, elevations = self._batch(scanId, viewpointId, heading, elevation)
        buildings = [self._building(scan) for scan in scans]
        for scan, building, name in zip(scans, buildings, names):
            if name not in building.included:
                raise ValueError(
                    f"MatterSim: the viewpoint {name} is unknown or excluded in {scan}"
                )
        self._check_finite(headings, elevations)
        self._buildings = buildings
        for state, scan in zip(self._states, scans):
            state.scanId, state.step = scan, 0
        places = [building.included[name].ix for building, name in zip(buildings, names)]
        self._set_poses(places, headings, elevations)

    def newRandomEpisode(self, scanId: Sequence[str]) -> None:
        """Put each agent at a random viewpoint, with a random heading."""
        names = [self._random_viewpoint(scan) for scan in scanId]
        headings = [self._random.uniform(0, _FULL_TURN) for _ in scanId]
        self.newEpisode(scanId, names, headings, [0.0] * len(names))

    def makeAction(self, index: Any, heading: Any, elevation: Any) -> None:
        """Move each agent to `navigableLocations[index]`, then turn it. Index 0 does not move."""
        if not self._buildings:
            raise RuntimeError("MatterSim: call newEpisode before makeAction")
        indices, turns, tilts = self._batch(index, heading, elevation)
        self._check_finite(turns, tilts)
        for agent, (choice, options) in enumerate(zip(indices, self._navigable)):
            if not 0 <= choice < len(options):
                raise ValueError(
                    f"MatterSim: invalid action index {choice} for agent {agent}, "
                    f"which has {len(options)} navigable locations"
                )
        if self._is_discrete:
            turns = [math.copysign(_VIEW_ANGLE, turn) if turn else 0.0 for turn in turns]
            tilts = [math.copysign(_VIEW_ANGLE, tilt) if tilt else 0.0 for tilt in tilts]
        self._set_poses(
            [options[choice].ix for choice, options in zip(indices, self._navigable)],
            [state.heading + turn for state, turn in zip(self._states, turns)],
            [state.elevation + tilt for state, tilt in zip(self._states, tilts)],
        )
        for state in self._states:
            state.step += 1
        self._steps += len(self._states)

    def getState(self) -> Any:
        """Return a list of each agent's `SimState` or, after `init`, the only agent's state."""
        if self._is_scalar and self._states:
            return copy.copy(self._states[0])
        return list(self._states)

    def resetTimers(self) -> None:
        """Reset the step count and the timer that `timingInfo` reports."""
        self._steps, self._start_time = 0, time.perf_counter()

    def timingInfo(self) -> str:
        """Describe the steps taken and the time elapsed since `resetTimers`."""
        return f"{self._steps} steps in {1000 * (time.perf_counter() - self._start_time):.0f} ms"

    def _start(self, is_scalar: bool) -> None:
        self.close()
        self._is_scalar, self._folder = is_scalar, Path(self._graph_path).absolute()
        self._states = [SimState() for _ in range(1 if is_scalar else self._batch_size)]
        self._loaded: Dict[str, _Building] = {}

    def _building(self, scan: str) -> _Building:
        if scan not in self._loaded:
            self._loaded[scan] = _read_building(self._folder / f"{scan}_connectivity.json")
        return self._loaded[scan]

    def _random_viewpoint(self, scan: str) -> str:
        if not self._states:
            self.initialize()
        return self._random.choice(list(self._building(scan).included))

    def _batch(self, *arguments: Any) -> List[Sequence[Any]]:
        """Return each argument as a sequence with one value for each agent."""
        if self._is_scalar:
            if any(isinstance(value, (list, tuple)) for value in arguments):
                raise TypeError("MatterSim: after init(), give scalars; lists need initialize()")
            return [(value,) for value in arguments]
        for value in arguments:
            if isinstance(value, str) or not hasattr(value, "__len__"):
                raise TypeError("MatterSim: after initialize(), give lists; scalars need init()")
            if len(value) != len(self._states):
                raise ValueError(
                    f"MatterSim: {len(value)} values for a batch of {len(self._states)}"
                )
        return list(arguments)

    @staticmethod
    def _check_finite(headings: Sequence[float], elevations: Sequence[float]) -> None:
        if not math.isfinite(sum(headings) + sum(elevations)):
            raise ValueError("MatterSim: headings and elevations must be finite")

    def _set_poses(
        self, places: List[int], headings: Sequence[float], elevations: Sequence[float]
    ) -> None:
        half_fov = self._vfov * self._width / self._height / 2 if self._is_restricted else math.pi
        find_navigable = _find_navigable_cached if self._is_discrete else _find_navigable
        self._navigable = []
        agents = zip(self._states, self._buildings, places, headings, elevations)
        for state, building, ix, heading, elevation in agents:
            heading, elevation = float(heading) % _FULL_TURN, float(elevation)
            if self._is_discrete:
                column = int(heading / _VIEW_ANGLE + 0.5) % 12
                # -1 looks down, 0 level and 1 up.
                row = (elevation > _VIEW_ANGLE / 2) - (elevation < -_VIEW_ANGLE / 2)
                heading, elevation = column * _VIEW_ANGLE, row * _VIEW_ANGLE
                state.viewIndex = 12 * (row + 1) + column
            else:
                elevation = min(max(elevation, self._min_elevation), self._max_elevation)
            options = find_navigable(building, ix, heading, elevation, half_fov)
            self._navigable.append(options)
            state.heading, state.elevation = heading, elevation
            state.location, state.navigableLocations = options[0], list(options)
