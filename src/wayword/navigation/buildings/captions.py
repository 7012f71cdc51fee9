"""Read and write `captions/<scan>.json`, which holds eight captions for each viewpoint.

A scan is one building. Each caption describes one 45° sector of the viewpoint's panorama.
"""

from pathlib import Path

import numpy as np

from wayword.common.arrays import Strings
from wayword.common.storage.atomic import write_json
from wayword.common.storage.fingerprints import fingerprint
from wayword.common.storage.records import read_record
from wayword.navigation.buildings.connectivity import scan_file
from wayword.navigation.buildings.geometry import SECTORS
from wayword.navigation.buildings.graph import Graph
from wayword.navigation.buildings.views import Views


def read_captions(folder: Path, graph: Graph) -> Views:
    """Read the captions of every viewpoint that has at least one neighbour."""
    files = {scan: read_record(scan_file(folder, scan, ".json")) for scan in graph.scans}
    table = np.full((len(graph), SECTORS), "", dtype=object)
    for viewpoint in np.flatnonzero(graph.has_candidates):
        scan, name = graph.places[viewpoint]
        if name not in files[scan]:
            raise files[scan].error(f"no captions for the viewpoint {name}")
        captions = files[scan].texts(name)
        if len(captions) != SECTORS:
            raise files[scan].error(f"{name} has {len(captions)} captions, not {SECTORS}")
        table[viewpoint] = captions
    sources = {f"captions of {scan}": fingerprint(files[scan].fields) for scan in files}
    return Views(captions=table, graph=graph, sources=sources)


def write_captions(folder: Path, graph: Graph, table: Strings) -> None:
    """Write captions `[V, 8]` to one file for each building."""
    for scan, viewpoints in zip(graph.scans, graph.inside, strict=True):
        captions = {graph.places[v][1]: list(table[v]) for v in viewpoints}
        write_json(scan_file(folder, scan, ".json"), captions)
