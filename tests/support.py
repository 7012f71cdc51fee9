"""Small data folders, files and settings that several test modules build."""

import base64
import codecs
import gzip
import json
import random
from pathlib import Path

import h5py
import numpy as np

from wayword import TrainSettings

ROOT = Path(__file__).parent.parent

#  e - d
#      |
#  a - b - c - f      g stands alone. Edges are 2 m, but c-f is 3 m.
POINTS = {
    "a": (0, 0, 0),
    "b": (2, 0, 0),
    "c": (4, 0, 0),
    "d": (2, 2, 0),
    "e": (0, 2, 0),
    "f": (7, 0, 0),
    "g": (9, 9, 0),
}
EDGES = ["ab", "bc", "bd", "de", "cf"]

RESAVED = {
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: ("\n \n" + text.replace("\n", "\n\n") + "\n\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip with a bom": lambda text: gzip.compress(codecs.BOM_UTF8 + text.encode()),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a bom": lambda text: text.encode("utf-16-le"),
}
"""Ways in which another program may save a text again, each as a function from text to bytes."""


def save(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value), encoding="utf-8")
    return path


def summary_files(out):
    """Return the summary files that studies have written under `out`, sorted by name."""
    return sorted(out.glob("studies/*/*-seed*.json"), key=lambda file: file.name)


def read(path):
    return json.loads(path.read_bytes())


def entry(path_id, path, instructions=("walk on",), heading=0.0):
    fields = {"scan": "s", "path_id": path_id, "heading": heading}
    return fields | {"path": list(path), "instructions": list(instructions)}


def write_data_folder(folder, entries, points=POINTS, edges=EDGES, split="val"):
    """Write a data folder that has the one building `s`."""
    joined = {(a, b) for a, b in edges} | {(b, a) for a, b in edges}
    nodes = [
        {
            "image_id": name,
            "pose": [1, 0, 0, x, 0, 1, 0, y, 0, 0, 1, z, 0, 0, 0, 1],
            "included": True,
            "unobstructed": [(name, other) in joined for other in points],
        }
        for name, (x, y, z) in points.items()
    ]
    save(folder / "connectivity/s_connectivity.json", nodes)
    save(folder / "captions/s.json", {n: [f"{n} sector {i}" for i in range(8)] for n in points})
    save(folder / f"R2R_{split}.json", entries)
    return folder


def names(graph, viewpoints):
    return "".join(graph.places[viewpoint][1] for viewpoint in viewpoints)


def write_features(path, panoramas):
    """Save `{(scan, viewpoint): array}` as TSV or, as HAMT does, gzipped float64 HDF5."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".tsv":
        rows = [f"{s}\t{v}\t640\t480\t60\t{_base64(a)}\n" for (s, v), a in panoramas.items()]
        path.write_bytes("".join(rows).encode())
        return path
    with h5py.File(path, "w") as file:
        for (scan, name), array in panoramas.items():
            file.create_dataset(f"{scan}_{name}", data=array, dtype="f8", compression="gzip")
    return path


def _base64(array):
    return base64.b64encode(np.asarray(array, "<f4").tobytes()).decode()


def tiny(data, **changes):
    """Return the settings of a navigation run that trains in a moment."""
    small = {"updates": 4, "width": 16, "batch_size": 8, "logs": "noisy30", "method": "sparse"}
    return TrainSettings(data=data, **small | changes)


def damaged_bytes(content, count):
    """Yield seeded copies of a file's bytes, truncated or with a few bytes changed or dropped."""
    rng = random.Random(0)
    for _ in range(count):
        copy, at = bytearray(content), rng.randrange(len(content))
        copy[at : at + rng.choice([1, 3, len(content)])] = rng.randbytes(rng.choice([0, 1, 3]))
        yield bytes(copy)


def damaged_values(value, count):
    """Yield seeded copies of a JSON value, each with one part dropped or replaced."""
    rng = random.Random(0)
    odd = [None, True, -1, 1e300, 10**400, float("nan"), "", "../x", "\ud800", [], [[]], {}, [1]]
    for _ in range(count):
        copy = parent = json.loads(json.dumps(value))
        while True:
            key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            if not isinstance(parent[key], dict | list) or not parent[key] or rng.random() < 0.25:
                break
            parent = parent[key]
        if rng.random() < 0.2:
            del parent[key]
        else:
            parent[key] = rng.choice(odd)
        yield copy
