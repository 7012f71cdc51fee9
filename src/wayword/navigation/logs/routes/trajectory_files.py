"""Read the text files that hold a trajectory: TUM, KITTI and EuRoC."""

import re
from array import array
from pathlib import Path

import numpy as np

from wayword.common.arrays import Floats, Ints
from wayword.common.errors import InputError, require
from wayword.common.runs.progress import note
from wayword.common.runs.settings import refuse_unused
from wayword.common.storage.table_files import MAX_ROWS
from wayword.common.storage.text import TextFile
from wayword.navigation.logs.routes.settings import ImportSettings, Quaternion
from wayword.navigation.logs.routes.tracks import MAX_MAGNITUDE, Track

_NUMBER = re.compile(r"[-+]?(\d|\.\d|nan\b|inf\b)", re.IGNORECASE)
_QUATERNION_PART = re.compile(r"(?<![a-z])(?:q|ori|rot)[\w.]*?([wxyz])\b")
_POSITION_PART = re.compile(r"(?<![a-z])(?:t|p|pos)?([xyz])\b")
_SPACE_IN_ROW = re.compile(r"\d\s+[-+\d]")
_TITLE_LINES = 20
"""The most lines of titles and headers that may come before the first row of numbers."""
_MIN_NANOSECOND_STAMP = 1e14
"""Timestamps above this are in nanoseconds, so the file is not in TUM's format. It is EuRoC's
(comma-separated, quaternion w first) or ORB-SLAM3's (space-separated, w last)."""

_TUM_WIDTH, _KITTI_WIDTH, _EUROC_WIDTH = 8, 12, 17
"""The number of columns in each format. A EuRoC file may have only the first eight columns."""

_QUATERNION_TOLERANCE, _MATRIX_TOLERANCE = 0.1, 0.05
"""How far rounding may take a quaternion from unit length, and a matrix from orthonormal."""


def read_track(path: Path, settings: ImportSettings) -> Track:
    """Read a trajectory file, and detect its format from its rows."""
    lines, rows, header, has_commas = _read_numbers(path, settings.encoding)
    width = rows.shape[1]
    if width == _KITTI_WIDTH and not header.startswith("timestamp"):
        return _kitti_track(path, lines, rows.reshape(-1, 3, 4), settings)
    require(settings.times is None, "--times is for a KITTI file, which has no times of its own")
    require(
        width in (_TUM_WIDTH, _EUROC_WIDTH)
        or (width > _TUM_WIDTH and header.startswith("timestamp")),
        f"{path}: has {width} numbers on a row, where TUM has 8, KITTI 12, and EuRoC 8 or 17; "
        "if it is a table of poses with an instruction column, leave out --instructions",
    )
    quaternions, quaternion_axes = rows[:, 4:8], _QUATERNION_PART.findall(header)[:4]
    norms = np.linalg.norm(quaternions, axis=1)
    if len(bad := np.flatnonzero((np.abs(norms - 1) > _QUATERNION_TOLERANCE) & (norms > 0))):
        raise InputError(
            f"{path}, line {lines[bad[0]]}: numbers 5 to 8 should be a unit quaternion, after a "
            f"time and a position, but their length is {norms[bad[0]]:.3g}"
        )
    order: Quaternion | None = None
    if sorted(quaternion_axes) == [*"wxyz"]:
        order = "wxyz" if quaternion_axes[0] == "w" else "xyzw"
        quaternions = quaternions[:, [quaternion_axes.index(part) for part in order]]
    elif width == _TUM_WIDTH and not (rows[:, 0] > _MIN_NANOSECOND_STAMP).any():
        order = "xyzw"
    elif width == _EUROC_WIDTH or has_commas:
        order = "wxyz"
    position, position_axes = rows[:, 1:4], _POSITION_PART.findall(header)[:3]
    # Trust the header's order of x, y and z only if it also names the quaternion's columns. It may
    # otherwise be a title, such as "y up, x right, z back".
    if sorted(position_axes) == [*"xyz"] and sorted(quaternion_axes) == [*"wxyz"]:
        position = position[:, [position_axes.index(axis) for axis in "xyz"]]
    title = f"{path.name} {header[:80]}".strip()
    return Track(path, "rows", lines, rows[:, 0], position, quaternions, order, title=title)


def _kitti_track(path: Path, lines: Ints, poses: Floats, settings: ImportSettings) -> Track:
    refuse_unused(settings, {"quaternion": "a KITTI file has matrices"})
    rotation, position = poses[:, :, :3], poses[:, :, 3]
    error = np.abs(rotation @ rotation.transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2))
    is_null = ~rotation.any(axis=(1, 2))
    is_lost_pose = is_null & ~is_null.all()  # A tracker writes zeros while it is lost.
    if len(bad_lines := lines[(error > _MATRIX_TOLERANCE) & ~is_lost_pose]):
        raise InputError(f"{path}, line {bad_lines[0]}: its 12 numbers are not a KITTI pose matrix")
    if settings.times is None:
        note(f"{path}: KITTI poses have no times, so start and end are frame numbers; see --times")
        time = np.arange(len(poses), dtype=np.float64)
    else:
        _, time, _, _ = _read_numbers(settings.times, settings.encoding)
        require(
            time.size == len(time) == len(poses),
            f"{settings.times}: needs one time on a line for each of the {len(poses)} poses",
        )
    return Track(path, "kitti", lines, time.ravel(), position, rotation, title=path.name)


def _read_numbers(path: Path, encoding: str | None) -> tuple[Ints, Floats, str, bool]:
    """Read rows of numbers, with NaN for any that is not finite.

    Returns:
        Each row's line number, the rows, the last header or comment above them in lower case, and
        whether commas separate the cells.
    """
    require(path.is_file(), f"{path}: no such file")
    file = TextFile.at(path, encoding, "give --encoding, or save it as UTF-8")
    file.require_rows(MAX_ROWS)
    lines, values, width, header, has_commas = array("q"), array("d"), 0, "", False
    for count, (number, line) in enumerate(file.non_blank_lines()):
        text = line.replace('"', "").strip(" \t\r\n,;")
        if not width and count < _TITLE_LINES and not _NUMBER.match(text):
            header = text.lstrip("#% ").lower() or header
        elif text and not text.startswith(("#", "%")):
            text = text.partition("#")[0].strip()
            # A comma is a decimal separator if something else separates the cells.
            has_decimal_commas = ";" in text or ("." not in text and _SPACE_IN_ROW.search(text))
            cells = re.split(r"[\s,;]+", text.replace(",", ".") if has_decimal_commas else text)
            width, has_commas = width or len(cells), "," in text and not has_decimal_commas
            try:
                values.extend(map(float, cells))
            except ValueError:
                raise InputError(
                    f"{path}, line {number}: expected only numbers, found {text[:60]!r}"
                ) from None
            require(
                len(cells) == width,
                f"{path}, line {number}: has {len(cells)} numbers, and the first row has {width}",
            )
            lines.append(number)
    require(width, f"{path}: holds no rows of numbers")
    rows = np.array(values).reshape(-1, width)
    return np.array(lines), np.where(np.abs(rows) < MAX_MAGNITUDE, rows, np.nan), header, has_commas
