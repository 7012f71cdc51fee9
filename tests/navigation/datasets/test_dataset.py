import gzip
import json
import shutil

import pytest
from support import entry, names, save, write_data_folder

from wayword import Dataset, InputError, InputWarning
from wayword.navigation.datasets.r4r import make_r4r


def test_the_real_splits_have_their_published_sizes(real):
    data = Dataset(real / "r2r")
    sizes = {split: len(data.episodes(split)) for split in data.splits}
    assert sizes == {"train": 14_039, "val_seen": 1_021, "val_unseen": 2_349, "test": 4_173}
    assert data.episodes("train").required.sum() == 14_025


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([entry(1, "abz")], "instruction 1_0: unknown viewpoint z"),
        ([entry(1, "ab"), entry(2, "abf")], "instruction 2_0: move 2 has no edge, from b to f"),
        ([entry(1, "ab"), entry(1, "bc")], "entry 2: the instruction id 1_0 is repeated"),
        ([entry(1, "ab", heading="north")], "instruction 1_0: 'heading' should be a finite number"),
        ([entry(1, "ab" * 1001)], "a path may have at most 2000"),
        ([], "holds no instructions"),
    ],
)
def test_a_fault_names_the_file_the_instruction_and_the_cause(tmp_path, entries, message):
    with pytest.raises(InputError, match=f"R2R_val.json.*{message}"):
        Dataset(write_data_folder(tmp_path, entries)).episodes("val")


def test_what_is_missing_is_named(world, episodes):
    with pytest.raises(InputError, match=r"no split 'train'.*R2R_train.json.*it has: val"):
        Dataset(world).episodes("train")
    save(world / "captions/s.json", {"a": [""] * 8})
    with pytest.raises(InputError, match=r"s.json: no captions for the viewpoint b"):
        Dataset(world).views(episodes.graph)
    (world / "connectivity/s_connectivity.json").unlink()
    with pytest.raises(InputError, match=r"s_connectivity.json: no such file"):
        Dataset(world).episodes("val")


@pytest.mark.parametrize("given", [".", "datasets", "datasets/R2R"])
def test_the_layout_of_hamt_and_duet_is_read_unchanged(tmp_path, given):
    folder = write_data_folder(tmp_path / "datasets/R2R", [])
    (folder / "R2R_val.json").unlink()
    edited = entry(1, "abc", ["the edited text"]) | {"instr_encodings": [[101, 2175, 102]]}
    save(folder / "annotations/R2R_val_enc.json", [edited])
    save(folder / "annotations/R4R_val_enc.json", [entry(7, "ab")])
    save(folder / "annotations/prevalent_aug_train_enc.json", [entry(9, "ab")])
    data = Dataset(tmp_path / given)
    assert list(data.splits) == ["val"]
    assert data.episodes("val").instructions == ("the edited text",)
    assert data.episodes("prevalent_aug_train_enc.json").ids == ("9_0",)
    assert Dataset(tmp_path / given, "r4r").episodes("val").ids == ("7_0",)


def test_the_default_views_are_never_a_guess(world):
    assert Dataset(world).default_views() == "captions"
    shutil.rmtree(world / "captions")
    with pytest.warns(InputWarning, match="blind"):
        assert Dataset(world).default_views() == "none"
    assert (
        Dataset(save(world / "features/a.tsv", "").parent.parent).default_views().endswith("a.tsv")
    )
    save(world / "features/b.hdf5", "")
    with pytest.raises(InputError, match=r"a.tsv, b.hdf5.*choose one with --views"):
        Dataset(world).default_views()


def test_rxr_guides_are_filtered_by_language(world):
    route = {"scan": "s", "path": ["a", "b"], "heading": 0, "path_id": 5, "instruction": "go"}
    tags = ["en-US", "hi-IN", "en-IN", "te-IN"]
    lines = [json.dumps(route | {"instruction_id": i, "language": t}) for i, t in enumerate(tags)]
    (world / "rxr_val_guide.jsonl.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    (world / "rxr_val_follower.jsonl.gz").touch()

    def ids(language):
        return "".join(Dataset(world, "rxr", language).episodes("val").ids)

    assert [ids(language) for language in (None, "en", "en-in,hi")] == ["0123", "02", "12"]
    assert list(Dataset(world, "rxr").splits) == ["val"]
    with pytest.raises(InputError, match="nothing in fr; it has en-IN, en-US, hi-IN, te-IN"):
        ids("fr")


def test_r4r_joins_paths_by_the_shortest_way(tmp_path):
    entries = [entry(1, "edb", ["One.", "Uno."]), entry(2, "cf", ["Two."])]
    make_r4r(write_data_folder(tmp_path / "r2r", entries, split="train"), tmp_path / "r4r")
    episodes = Dataset(tmp_path / "r4r").episodes("train")
    walks = [names(episodes.graph, episodes.reference.row(i)) for i in range(len(episodes))]
    joined = dict(zip(episodes.instructions, walks, strict=True))
    assert joined == {"One. Two.": "edbcf", "Uno. Two.": "edbcf", "Two. Two.": "cfcf"}
    assert episodes.max_moves == 30


def test_r4r_has_the_expected_counts(real, tmp_path):
    counts = make_r4r(real / "r2r", tmp_path / "r4r")
    assert counts == {"train": 233_532, "val_seen": 1_035, "val_unseen": 45_234}
    episodes = Dataset(tmp_path / "r4r").episodes("val_unseen")
    assert episodes.required.sum() == 45_234
    at_the_goal = episodes.graph.distance(episodes.reference.start, episodes.goal) < 3
    assert at_the_goal.mean() == pytest.approx(0.19, abs=0.01)
