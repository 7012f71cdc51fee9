"""The photos that poses have. They stand in for captions until the graph shows which are needed."""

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
from wayword.navigation.buildings.photos import open_photo, opened

_IN_SYNC = 0.5
"""Seconds between a photo and the pose that it is given to."""


@dataclass(frozen=True, eq=False)
class Picture:
    """A photo that has not been read yet, and the words that say where it was named."""

    where: str
    read: Callable[[], Image]


def pictures_in(table: Table, column: str) -> Strings:
    """A `Picture` for each row that names a file, and "" for the others. Each file must open."""
    cells = np.full(len(table.places), "", dtype=object)
    known: dict[str, Picture] = {}
    for row in np.flatnonzero(table.texts(column) != ""):
        name = table.columns[column][row]
        if name not in known:
            file = table.path.parent / Path(name.replace("\\", "/"))
            where = f"{table.path}, {table.unit} {table.places[row]}"
            with _naming(where), opened(file):
                known[name] = Picture(where, partial(open_photo, file))
        cells[row] = known[name]
    return cells


def pictures_at(time: Floats, taken: Floats, pictures: Strings) -> Strings:
    """`[poses]`: each photo goes to the pose nearest in time, which keeps its nearest photo."""
    gap, pose = map(np.asarray, KDTree(time[:, None]).query(taken[:, None]))
    require(
        gap.min() <= _IN_SYNC,
        f"{pictures[0].where}: neither this photo nor a later one is within {_IN_SYNC:g} s of a "
        "pose; the camera's clock must be the robot's",
    )
    cells = np.full(len(time), "", dtype=object)
    for at in (at for at in np.argsort(-gap, kind="stable") if gap[at] <= _IN_SYNC):
        cells[pose[at]] = pictures[at]
    return cells


def captioned(cells: Strings, captioner: Callable[[Sequence[Image]], list[str]]) -> Strings:
    """Captions, with the captioner's in place of each `Picture` among them."""
    pictures = [cell for cell in dict.fromkeys(cells.flat) if isinstance(cell, Picture)]
    for picture in pictures:  # A damaged one is found before any time is spent on the model.
        with _naming(picture.where):
            picture.read()
    said: dict[Picture | str, str] = {}
    with progress("captioning", len(pictures)) as report:
        for done, picture in enumerate(pictures, start=1):
            with _naming(picture.where):
                (said[picture],) = captioner([picture.read()])
            report(done, "photos")
    texts = [said.get(cell, cell) for cell in cells.flat]
    return np.array(texts, dtype=object).reshape(cells.shape)


@contextmanager
def _naming(where: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
