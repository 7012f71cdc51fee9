"""Directions, as the Matterport3D simulator defines them.

Heading 0 looks along +y and positive turns right. Elevation 0 is level and positive looks up.
Angles are in radians, and distances in metres.
"""

import numpy as np

from wayword.common.arrays import Floats, Ints
from wayword.common.errors import InputError

VIEWS = 36
"""The number of images in a panorama. View `12 * row + column` looks at heading `30° * column`.
Rows 0, 1 and 2 look 30° down, level and 30° up."""

SECTORS = 8
"""The number of captions in a panorama. Sector `i` is centred on heading `45° * i`."""

MAX_RADIANS = 2 * np.pi + 1
"""The largest heading that is accepted as radians. A larger one is probably in degrees."""


def require_radians(angles: Floats, name: str, limit: float = MAX_RADIANS) -> None:
    """Raise `InputError` if an angle is not finite, or is so large that it looks like degrees."""
    for angle in angles[~(np.abs(angles) <= limit)]:  # The negation also selects NaN.
        if not np.isfinite(angle):
            raise InputError(f"{name} must be finite, not {angle}")
        raise InputError(f"{name} is {angle:g}, which looks like degrees; give radians, within ±π")


def direction(offset: Floats) -> tuple[Floats, Floats]:
    """Return the heading and the elevation of offsets `[..., 3]`."""
    x, y, z = np.moveaxis(offset, -1, 0)
    return np.arctan2(x, y), np.arctan2(z, np.hypot(x, y))


def displacement(heading: Floats, elevation: Floats, distance: Floats) -> Floats:
    """Return the offsets `[..., 3]` that have the given headings, elevations and lengths."""
    horizontal = distance * np.cos(elevation)
    parts = horizontal * np.sin(heading), horizontal * np.cos(heading), distance * np.sin(elevation)
    return np.stack(parts, axis=-1)


def wrap(angle: Floats) -> Floats:
    """Wrap angles into [-π, π]."""
    wrapped: Floats = angle - 2 * np.pi * np.rint(angle / (2 * np.pi))
    return wrapped


def view_index(heading: Floats, elevation: Floats) -> Ints:
    """Return the index of the view whose centre is nearest to each direction."""
    row = np.clip(np.rint(elevation / np.radians(30)), -1, 1).astype(np.int64) + 1
    view: Ints = 12 * row + _nearest_bin(12, heading)
    return view


def sector_index(heading: Floats) -> Ints:
    """Return the index of the caption sector that each heading falls in."""
    return _nearest_bin(SECTORS, heading)


def _nearest_bin(count: int, heading: Floats) -> Ints:
    nearest: Ints = np.rint(heading * (count / (2 * np.pi))).astype(np.int64) % count
    return nearest
