import numpy as np

from wayword import Dataset
from wayword.navigation.datasets.houses.generate import make_houses


def test_a_seed_decides_every_file(tmp_path):
    def files(name, seed):
        make_houses(tmp_path / name, seed, houses=1, paths=2)
        return [path.read_bytes() for path in sorted((tmp_path / name).rglob("*.json"))]

    assert files("a", 1) == files("b", 1) != files("c", 2)


def test_a_taken_folder_is_refused_before_any_house_is_made(tmp_path, cli, monkeypatch):
    command = "data", "houses", "--houses", 1, "--paths", 2, "--out"
    assert [cli(*command, tmp_path).code for _ in range(2)] == [0, 0]
    monkeypatch.setattr("wayword.navigation.datasets.houses.generate.plan_house", None)
    assert "choose another --out" in cli(*command, tmp_path, "--seed", 1).err
    assert "choose another --out" in cli(*command, tmp_path / "R2R_train.json").err


def test_unseen_houses_are_unseen(houses):
    scans = {
        split: set(Dataset(houses).episodes(split).graph.scans) for split in Dataset(houses).splits
    }
    assert scans["val_seen"] == scans["train"]
    assert len(scans["train"] | scans["val_unseen"] | scans["test"]) == 10 + 2 + 1


def test_the_furniture_to_stop_at_is_captioned_along_the_last_move(houses):
    data = Dataset(houses)
    episodes = data.episodes("val_unseen")
    graph, captions = episodes.graph, data.views(episodes.graph).captions
    for row, instruction in enumerate(episodes.instructions):
        before, goal = episodes.reference.row(row)[-2:]
        sector = graph.candidates.sector[before, np.argmax(graph.neighbour[before] == goal)]
        piece = instruction.rpartition(" the ")[2].split()[0].rstrip(".")
        assert piece in captions[before, sector]
