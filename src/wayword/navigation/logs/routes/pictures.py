"""Attach photos to poses. A photo is read and captioned only if it is kept for a viewpoint."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL.Image import Image
from scipy.spatial import KDTree

from wayword.common.arrays import Floats, Strings
from wayword.common.errors import InputError, require
from wayword.common.runs.progress import progress
from wayword.common.storage.tables import Table
from wayword.navigation.buildings.photos import open_image_file, open_photo

_MAX_TIME_GAP = 0.5
"""The most seconds between a photo and the pose that it is assigned to."""


@dataclass(frozen=True, eq=False)
class Picture:
    """A photo that is read on demand. `where` names its row or message, for errors."""

    where: str
    read: Callable[[], Image]


def pictures_in(table: Table, column: str) -> Strings:
    """Return each row's `Picture`, or "" if it names no file. Check that every file opens."""
    cells = np.full(len(table.row_numbers), "", dtype=object)
    picture_by_name: dict[str, Picture] = {}
    for row in np.flatnonzero(table.texts(column) != ""):
        name = table.columns[column][row]
        if name not in picture_by_name:
            file = table.path.parent / Path(name.replace("\\", "/"))
            where = f"{table.path}, {table.unit} {table.row_numbers[row]}"
            with _prefixing_errors(where), open_image_file(file):
                picture_by_name[name] = Picture(where, partial(open_photo, file))
        cells[row] = picture_by_name[name]
    return cells


def pictures_at(pose_times: Floats, photo_times: Floats, pictures: Strings) -> Strings:
    """Assign each photo to the pose nearest in time, and return each pose's photo or "".

    A pose that is assigned several photos keeps the one nearest in time.
    """
    gap, pose = map(np.asarray, KDTree(pose_times[:, None]).query(photo_times[:, None]))
    require(
        gap.min() <= _MAX_TIME_GAP,
        f"{pictures[0].where}: neither this photo nor a later one is within {_MAX_TIME_GAP:g} s "
        "of a pose; the camera's clock must be the robot's",
    )
    cells = np.full(len(pose_times), "", dtype=object)
    for photo in np.argsort(-gap, kind="stable"):  # Nearer photos come later, and overwrite.
        if gap[photo] <= _MAX_TIME_GAP:
            cells[pose[photo]] = pictures[photo]
    return cells


def caption_pictures(cells: Strings, captioner: Callable[[Sequence[Image]], list[str]]) -> Strings:
    """Replace each `Picture` in an array of captions by the captioner's text for it."""
    pictures = [cell for cell in dict.fromkeys(cells.flat) if isinstance(cell, Picture)]
    for picture in pictures:  # Find any damaged photo before spending time on the model.
        with _prefixing_errors(picture.where):
            picture.read()
    captions: dict[Picture | str, str] = {}
    with progress("captioning", len(pictures)) as report:
        for done, picture in enumerate(pictures, start=1):
            with _prefixing_errors(picture.where):
                (captions[picture],) = captioner([picture.read()])
            report(done, "photos")
    texts = [captions.get(cell, cell) for cell in cells.flat]
    return np.array(texts, dtype=object).reshape(cells.shape)


@contextmanager
def _prefixing_errors(where: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
