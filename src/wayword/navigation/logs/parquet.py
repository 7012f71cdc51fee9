"""Store a log (a dataset of trajectories) as Parquet, with one self-contained row per episode."""

import json
from collections import Counter
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wayword.common.arrays import Floats, Ints
from wayword.common.errors import InputError, require
from wayword.common.storage.atomic import atomic_write
from wayword.common.storage.formats import check_version
from wayword.common.storage.outputs import (
    IMPORTED_LOG,
    MADE_LOG,
    ROUTES_LOG,
    FileKind,
    check_output,
)
from wayword.navigation.buildings.graph import NOWHERE, Graph
from wayword.navigation.buildings.paths import MAX_PATH, Paths, check_moves
from wayword.navigation.logs.log import Log

LOG_FORMAT = 1

_AXES = ("x", "y", "z")
_POINT = [(axis, pa.float64()) for axis in _AXES]
_PLACE = [("viewpoint", pa.string()), *_POINT]
_STEP = [*_PLACE, ("heading", pa.float64()), ("candidates", pa.list_(pa.struct(_PLACE)))]
_SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("scan", pa.string()),
        ("instruction", pa.string()),
        ("goal", pa.struct(_POINT)),
        ("stopped", pa.bool_()),
        ("steps", pa.list_(pa.struct(_STEP))),
    ]
)
_ROW_GROUP = 8192
"""The number of episodes that are written or read at a time, which bounds the memory used."""


def write_log(log: Log, path: str | PathLike[str], *, force: bool = False) -> None:
    """Save a log as Parquet.

    Args:
        log: The log to save.
        path: The file to write. An existing log is replaced only if the same command made both
            logs: `nav log`, `nav import` or `data import`.
        force: Replace whatever file is at `path`.
    """
    check_output(path, file_kind(log), force=force)
    schema = _SCHEMA.with_metadata(
        {"wayword": json.dumps({"format": LOG_FORMAT, "kind": log.kind, "made_by": log.made_by})}
    )
    with (
        atomic_write(Path(path)) as scratch,
        pq.ParquetWriter(scratch, schema, compression="zstd", write_page_checksum=True) as writer,
    ):
        for first in range(0, len(log), _ROW_GROUP):
            part = log.select(np.arange(first, min(first + _ROW_GROUP, len(log))))
            writer.write_table(pa.table(_columns(part), schema=schema))


def file_kind(log: Log) -> FileKind:
    """Return a log's `FileKind`. A log may overwrite only a file of the same kind."""
    return {"imported": IMPORTED_LOG, "routes": ROUTES_LOG}.get(log.kind, MADE_LOG)


def read_log(path: str | PathLike[str]) -> Log:
    """Open a saved log, and rebuild the part of the graph that its episodes observed.

    Args:
        path: A Parquet file that `write_log` or `nav log` wrote.
    """
    path = Path(path)
    require(path.is_file(), f"{path}: no such file")
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            kind, made_by = _read_header(path, file.schema_arrow)
            reader = _Reader(path)
            for batch in file.iter_batches(_ROW_GROUP, columns=_SCHEMA.names):
                reader.add(batch.select(_SCHEMA.names).cast(_SCHEMA))
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"{path}: cut short, damaged or not a Parquet log ({error}); "
            "`nav import` makes a log from trajectories in JSON"
        ) from None
    return replace(reader.finish(kind), made_by=made_by)


def is_other_table(path: Path) -> bool:
    """Return whether a file is valid Parquet that lacks the metadata of a log."""
    try:
        return b"wayword" not in (pq.read_schema(path).metadata or {})
    except (pa.ArrowException, OSError):
        return False


def _columns(log: Log) -> list[Any]:
    graph, paths = log.graph, log.paths
    names = pa.array([name for _, name in graph.places], pa.string())

    def place_columns(viewpoints: Ints) -> list[Any]:
        return [names.take(viewpoints), *graph.position[viewpoints].T]

    heading = paths.headings(graph, log.heading)
    visited = paths.flat
    neighbours = graph.neighbour[visited]
    is_edge = neighbours != NOWHERE
    candidates = _list_column(place_columns(neighbours[is_edge]), _PLACE, is_edge.sum(axis=1))
    return [
        log.ids,
        [graph.places[start][0] for start in paths.start],
        log.instructions,
        pa.StructArray.from_arrays(list(log.goal.T), _AXES),
        log.stopped,
        _list_column([*place_columns(visited), heading, candidates], _STEP, paths.lengths),
    ]


def _list_column(columns: list[Any], fields: list[tuple[str, Any]], lengths: Ints) -> Any:
    """Return a column whose cell `i` is a list of the next `lengths[i]` rows of `columns`."""
    rows = pa.StructArray.from_arrays(columns, [name for name, _ in fields])
    return pa.ListArray.from_arrays(pa.array(np.r_[0, lengths.cumsum()], pa.int32()), rows)


def _read_header(path: Path, schema: Any) -> tuple[str, dict[str, Any]]:
    try:
        header = dict(json.loads((schema.metadata or {}).get(b"wayword", b"{}")))
    except (ValueError, TypeError):
        header = {}
    check_version(path, "log", header.get("format"), LOG_FORMAT)
    for name in _SCHEMA.names:
        require(name in schema.names, f"{path}: the column {name!r} is missing")
    made_by = header.get("made_by")
    return str(header.get("kind", "unknown")), made_by if isinstance(made_by, dict) else {}


class _Reader:
    """Collects batches of rows into a log, numbering each viewpoint when it first appears."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.number: dict[tuple[str, str], int] = {}
        self.position: Floats = np.empty((0, 3))
        self.parts: list[dict[str, Any]] = []

    def add(self, batch: Any) -> None:
        steps = batch["steps"].flatten()
        candidates = steps.field("candidates").flatten()
        has_nulls = any(map(_has_nulls, batch.columns))
        require(not has_nulls, f"{self.path}: some of its values are null")
        lengths = pc.list_value_length(batch["steps"]).to_numpy().astype(np.int64)
        if len(bad := np.flatnonzero((lengths < 1) | (lengths > MAX_PATH))):
            raise InputError(
                f"{self.path}, instruction {batch['id'][bad[0]]}: {lengths[bad[0]]} steps; "
                f"an episode has 1 to {MAX_PATH}"
            )
        scan = batch["scan"].take(np.repeat(np.arange(len(lengths)), lengths))
        degree = pc.list_value_length(steps.field("candidates")).to_numpy()
        source = np.repeat(np.arange(len(steps)), degree)
        visited = self._viewpoint_numbers(scan, steps)
        target = self._viewpoint_numbers(scan.take(source), candidates)
        # Each edge is packed into one integer, because finding unique rows is much slower.
        packed_edges = np.unique(visited[source] << 32 | target)
        self.parts.append(
            {
                "ids": batch["id"].to_numpy(zero_copy_only=False),
                "instructions": batch["instruction"].to_numpy(zero_copy_only=False),
                "stopped": batch["stopped"].to_numpy(zero_copy_only=False),
                "goal": self._finite_columns(batch["goal"], _AXES),
                "heading": self._finite_columns(steps, ("heading",))[lengths.cumsum() - lengths, 0],
                "lengths": lengths,
                "visited": visited,
                "edges": np.column_stack(np.divmod(packed_edges, 2**32)),
            }
        )

    def finish(self, kind: str) -> Log:
        require(self.parts, f"{self.path}: holds no episodes")
        columns = {key: np.concatenate([part[key] for part in self.parts]) for key in self.parts[0]}
        ids = tuple(columns["ids"])
        name, count = Counter(ids).most_common(1)[0]
        require(count == 1, f"{self.path}, instruction {name}: the id is repeated")
        graph = Graph.from_edges(list(self.number), self.position, columns["edges"])
        renumber = np.array([graph.number[place] for place in self.number])
        paths = Paths(renumber[columns["visited"]], columns["lengths"])
        where = [f"{self.path}, instruction {name}" for name in ids]
        if len(shortened := np.flatnonzero(paths.lengths != columns["lengths"])):
            raise InputError(f"{where[shortened[0]]}: two steps in a row are at one viewpoint")
        check_moves(graph, paths, where)
        episode_fields = columns["heading"], columns["goal"], columns["stopped"]
        return Log(kind, graph, ids, tuple(columns["instructions"]), paths, *episode_fields)

    def _viewpoint_numbers(self, scan: Any, places: Any) -> Ints:
        """Return each row's viewpoint number, and check that a viewpoint has only one position."""
        scans, names = scan.dictionary_encode(), places.field("viewpoint").dictionary_encode()
        packed_keys = scans.indices.to_numpy().astype(np.int64) << 32 | names.indices.to_numpy()
        _, first, inverse = np.unique(packed_keys, return_index=True, return_inverse=True)
        keys = list(zip(scans.take(first).to_pylist(), names.take(first).to_pylist(), strict=True))
        numbers = np.array([self.number.setdefault(k, len(self.number)) for k in keys], np.int64)
        position = self._finite_columns(places, _AXES)
        is_new = numbers >= len(self.position)
        self.position = np.concatenate([self.position, position[first[is_new]]])
        is_inconsistent = np.abs(self.position[numbers[inverse]] - position).max(axis=1) > 1e-6
        if is_inconsistent.any():
            building, name = keys[inverse[is_inconsistent.argmax()]]
            raise InputError(f"{self.path}: the viewpoint {name} of {building} has two positions")
        return numbers[inverse]

    def _finite_columns(self, rows: Any, fields: tuple[str, ...]) -> Floats:
        numbers = np.column_stack([rows.field(name).to_numpy() for name in fields])
        require(np.isfinite(numbers).all(), f"{self.path}: a position or heading is not finite")
        return numbers


def _has_nulls(array: Any) -> bool:
    if array.null_count:
        return True
    if pa.types.is_list(array.type):
        return _has_nulls(array.flatten())
    return pa.types.is_struct(array.type) and any(map(_has_nulls, array.flatten()))
