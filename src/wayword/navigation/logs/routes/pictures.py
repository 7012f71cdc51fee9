"""Photos attached to poses. Only those that the rebuilt graph needs are read and captioned."""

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
    """Return a `Picture` for each row that names a file, or "". Each file is checked to open."""
    cells = np.full(len(table.places), "", dtype=object)
    known: dict[str, Picture] = {}
    for row in np.flatnonzero(table.texts(column) != ""):
        name = table.columns[column][row]
        if name not in known:
            file = table.path.parent / Path(name.replace("\\", "/"))
            where = f"{table.path}, {table.unit} {table.places[row]}"
            with _prefixing_errors(where), open_image_file(file):
                known[name] = Picture(where, partial(open_photo, file))
        cells[row] = known[name]
    return cells


def pictures_at(time: Floats, taken: Floats, pictures: Strings) -> Strings:
    """Assign each photo to the pose nearest in time, and return each pose's nearest photo or ""."""
    gap, pose = map(np.asarray, KDTree(time[:, None]).query(taken[:, None]))
    require(
        gap.min() <= _MAX_TIME_GAP,
        f"{pictures[0].where}: neither this photo nor a later one is within {_MAX_TIME_GAP:g} s "
        "of a pose; the camera's clock must be the robot's",
    )
    cells = np.full(len(time), "", dtype=object)
    for at in np.argsort(-gap, kind="stable"):  # Nearer photos come later, and overwrite.
        if gap[at] <= _MAX_TIME_GAP:
            cells[pose[at]] = pictures[at]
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
