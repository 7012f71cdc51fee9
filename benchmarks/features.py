"""Convert a generated 4 GB TSV of image features, and open it again.

    python benchmarks/features.py R2R_FOLDER

The file has the shape of the usual ResNet-152 one. It and its cache need 8 GB of temporary space.
"""

import base64
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import measured

from wayword import Dataset
from wayword.navigation.buildings.connectivity import read_graph

OPEN = """
import sys, time, wayword
data = wayword.Dataset(sys.argv[1])
graph = data.episodes("val_unseen").graph
began = time.perf_counter()
data.views(graph, sys.argv[2]).features_at(graph.edges[:64, 0], graph.candidates.view[:64])
print(time.perf_counter() - began)
"""


def write_tsv(path, places):
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for scan, name in places:
            features = base64.b64encode(rng.random((36, 2048), dtype=np.float32).data)
            file.write(f"{scan}\t{name}\t640\t480\t60\t".encode() + features + b"\n")


def main(data):
    maps = Dataset(data).connectivity
    graph = read_graph(maps, [file.name.partition("_")[0] for file in maps.glob("*.json")])
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WAYWORD_CACHE"], tsv = folder, Path(folder) / "features.tsv"
        write_tsv(tsv, graph.places)
        print(f"{len(graph)} viewpoints, {tsv.stat().st_size / 1e9:.2f} GB")
        for name in "converting", "opening again":
            result = measured(sys.executable, "-c", OPEN, data, tsv)
            print(
                f"{name}: {float(result.output):.3f} s ({result.seconds:.1f} s with start-up and "
                f"the split), peak memory {result.megabytes:.0f} MB"
            )


if __name__ == "__main__":
    main(sys.argv[1])
