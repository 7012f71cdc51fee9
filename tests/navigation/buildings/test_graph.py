import gzip
import json

import networkx as nx
import numpy as np
import pytest
from support import damaged_values, entry, names, read, save, write_data_folder

from wayword import Dataset, InputError
from wayword.navigation.buildings.connectivity import read_graph
from wayword.navigation.buildings.geometry import sector_index, view_index, wrap


def test_every_candidate_matches_the_official_simulator(real):
    oracle = json.loads(gzip.decompress((real / "oracle/candidates.json.gz").read_bytes()))
    graph = read_graph(real / "r2r/connectivity", oracle)
    rows = [
        (graph.number[scan, name], graph.number[scan, other], *seen)
        for scan, viewpoints in oracle.items()
        for name, candidates in viewpoints.items()
        for other, *seen in candidates
    ]
    source, target, view, heading, elevation = map(np.array, zip(*sorted(rows), strict=True))
    assert (len(graph), len(rows)) == (10_567, 42_936)
    assert (graph.edges == np.column_stack([source, target])).all()
    ours, real_slots = graph.candidates, graph.neighbour >= 0
    assert (ours.view[real_slots] == view).all()
    assert np.abs(wrap(ours.heading[real_slots] - heading)).max() < 1e-6
    assert np.abs(ours.elevation[real_slots] - elevation).max() < 1e-6


def test_views_and_sectors_of_worked_directions():
    heading, elevation = np.radians([[0, 90, -90, 350, 20], [0, 0, -40, 16, 89]])
    assert view_index(heading, elevation).tolist() == [12, 15, 9, 24, 25]
    assert sector_index(heading).tolist() == [0, 2, 6, 0, 0]


def test_two_neighbours_in_one_view_stay_two_candidates(tmp_path):
    points = {"a": (0, 0, 0), "b": (0, 2, 0), "c": (0.1, 4, 0)}
    graph = (
        Dataset(write_data_folder(tmp_path, [entry(1, "ab")], points, ["ab", "ac"]))
        .episodes("val")
        .graph
    )
    assert names(graph, graph.neighbour[0]) == "bc"
    assert graph.candidates.view[0].tolist() == [12, 12]


def test_distances_and_routes_agree_with_networkx(houses):
    graph = Dataset(houses).episodes("val_unseen").graph
    other = nx.DiGraph()
    other.add_weighted_edges_from((a, b, graph.straight_distance(a, b)) for a, b in graph.edges)
    for source in range(0, len(graph), 17):
        expected = nx.single_source_dijkstra_path_length(other, source)
        targets = np.array(list(expected))
        assert graph.distance(np.array(source), targets) == pytest.approx(list(expected.values()))
        route = graph.route(source, targets[-1])
        assert nx.path_weight(other, route, "weight") == pytest.approx(expected[targets[-1]])


def test_an_excluded_viewpoint_takes_its_edges_with_it(world):
    path = world / "connectivity/s_connectivity.json"
    save(path, [node | {"included": node["image_id"] != "d"} for node in read(path)])
    graph = read_graph(path.parent, ["s"])
    assert [names(graph, edge) for edge in graph.edges] == ["ab", "ba", "bc", "cb", "cf", "fc"]


def test_a_scan_cannot_name_a_file_elsewhere(world):
    with pytest.raises(InputError, match="cannot be part of a file's name"):
        read_graph(world / "captions", ["../connectivity/s"])


@pytest.mark.parametrize(
    "name", ["connectivity/s_connectivity.json", "captions/s.json", "R2R_val.json"]
)
def test_random_faults_in_a_data_folder_give_only_clean_errors(world, name):
    refused = 0
    for value in damaged_values(read(world / name), 300):
        save(world / name, value)
        try:
            graph = Dataset(world).episodes("val").graph
            Dataset(world).views(graph)
            assert np.isfinite(graph.candidates.distance).all()
        except InputError:
            refused += 1
    assert refused > 150
