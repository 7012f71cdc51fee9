"""Read the instruction files of R2R, R4R, RxR and REVERIE.

A file may be in its original format, or in that of the HAMT agent's codebase.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wayword.common.errors import join_first, require
from wayword.common.storage.records import Record, read_records
from wayword.navigation.buildings.connectivity import read_graph
from wayword.navigation.buildings.episodes import Episodes
from wayword.navigation.buildings.objects import Objects
from wayword.navigation.buildings.paths import Paths, check_moves, number_path

MAX_MOVES = {"r2r": 15, "r4r": 30, "rxr": 30, "reverie": 15}
"""The move limit of each dataset. HAMT (Chen et al. 2021) uses a lower limit, 20, on RxR."""

DATASETS = tuple(MAX_MOVES)

_SCORED_ON_R2R = 3
"""The number of instructions of each path that R2R's official evaluator scores."""

_OTHER_SUCCESS_RULES = {
    "midstop": "R2R-Back, where success needs a visit to the midstop before the return; wayword "
    "scores only where a path ends, so its scores would be wrong; use that dataset's own code",
    "objId": "REVERIE, where success needs the object to be in sight, so the 3 m rule would give "
    "wrong scores; name the file REVERIE_<split>.json, and give --dataset reverie",
}
"""Some datasets share R2R's layout but define success differently. This maps the JSON key that
reveals such a dataset to the explanation in the error message."""


class Annotation(NamedTuple):
    """One instruction as a file stores it. `rank` is its index among its path's instructions."""

    id: str
    path_id: str
    rank: int
    instruction: str
    scan: str
    path: list[str]
    heading: float
    language: str
    target: str = ""


def read_episodes(
    path: Path,
    connectivity: Path,
    dataset: str = "r2r",
    language: str | None = None,
    boxes: Path = Path("BBox"),
) -> Episodes:
    """Read the episodes of an annotation file, and check their paths against the graph.

    `language` is a tag such as `en-IN`, a prefix such as `en`, or several joined by commas. `boxes`
    is the folder or file of REVERIE's bounding boxes.
    """
    all_rows = read_annotations(path, dataset)
    rows = _filter_by_language(path, all_rows, language) if language else all_rows
    graph = read_graph(connectivity, (row.scan for row in rows))
    where = [f"{path}, instruction {row.id}" for row in rows]
    reference = Paths.from_lists(
        [number_path(graph, row.scan, row.path, where[i]) for i, row in enumerate(rows)]
    )
    check_moves(graph, reference, where)
    object_index: dict[tuple[str, str], int] = {}
    # Number the distinct objects in order of appearance.
    target = [object_index.setdefault((row.scan, row.target), len(object_index)) for row in rows]
    has_objects = any(row.target for row in rows)
    return Episodes(
        source=str(path),
        graph=graph,
        ids=tuple(row.id for row in rows),
        instructions=tuple(row.instruction for row in rows),
        reference=reference,
        heading=np.array([row.heading for row in rows]),
        required=np.array([dataset != "r2r" or row.rank < _SCORED_ON_R2R for row in rows]),
        max_moves=MAX_MOVES[dataset],
        source_ids=frozenset(row.id for row in all_rows),
        objects=Objects(boxes, graph, object_index) if has_objects else None,
        target=np.array(target) if has_objects else None,
    )


def read_annotations(path: Path, dataset: str = "r2r") -> list[Annotation]:
    """Read the instructions of a file in order, ignoring any token ids beside the text."""
    rows: dict[str, Annotation] = {}
    for record in read_records(path):
        for key, cause in _OTHER_SUCCESS_RULES.items():
            if record.fields.get(key) is not None and (key, dataset) != ("objId", "reverie"):
                raise record.error(f"has {key!r}, as in {cause}")
        for row in _annotations(record, dataset == "reverie"):
            if row.id in rows:
                raise record.error(f"the instruction id {row.id} is repeated")
            rows[row.id] = row
    require(rows, f"{path}: holds no instructions")
    return list(rows.values())


def _filter_by_language(path: Path, rows: list[Annotation], language: str) -> list[Annotation]:
    tags = sorted({row.language for row in rows})
    requested = {part.strip().lower() for part in language.split(",")} - {""}
    kept_tags = {tag for tag in tags if requested & {tag.lower(), tag.lower().split("-")[0]}}
    require(kept_tags, f"{path}: nothing in {language}; it has {join_first(tags)}")
    return [row for row in rows if row.language in kept_tags]


def _annotations(record: Record, has_object: bool) -> Iterator[Annotation]:
    """Yield the instructions of one entry, which holds either one instruction or a list."""
    if "instruction" in record:
        path_id = record.label("path_id") if "path_id" in record else ""
        # RxR's test files have no path_id, and HAMT's JSON Lines already have an instr_id.
        name = record.label("instr_id" if "instr_id" in record else "instruction_id")
        suffix = name.rpartition("_")[2] if "_" in name else ""
        rank = int(suffix) if suffix.isdecimal() and len(suffix) == 1 else 0
        texts = [(name, rank, record.text("instruction"))]
    else:
        # Several of REVERIE's entries share a path, each with a different target object.
        path_id = record.label("id" if has_object else "path_id")
        texts = [(f"{path_id}_{j}", j, text) for j, text in enumerate(record.texts("instructions"))]
    first_id, _, _ = texts[0]
    record = Record(f"{record.where}, instruction {first_id}", record.fields)
    scan, path, heading = record.label("scan"), record.texts("path"), record.number("heading")
    # R2R and R4R are in English, and have no language field.
    language = record.text("language") if "language" in record else "en"
    # A test split does not name its target objects.
    has_target = has_object and (len(path) > 1 or record.fields.get("objId") is not None)
    target = record.label("objId") if has_target else ""
    for name, rank, text in texts:
        yield Annotation(name, path_id, rank, text, scan, path, heading, language, target)
