import base64
import os

import numpy as np
import pytest
from support import POINTS, RESAVED, damaged_bytes, write_features

from wayword import InputError, InputWarning
from wayword.common.storage.cache import cache_folder
from wayword.navigation.buildings import features
from wayword.navigation.buildings.feature_files import read_panoramas
from wayword.navigation.buildings.features import open_features

formats = pytest.mark.parametrize("name", ["f.tsv", "f.hdf5"])


def numbered(width=4):
    """Row `i` of a panorama holds `i`, plus 100 times the viewpoint's number."""
    rows = np.arange(36.0)[:, None].repeat(width, axis=1)
    return {("s", name): rows + 100 * number for number, name in enumerate(POINTS)}


@formats
def test_each_candidate_gets_the_features_of_the_view_that_faces_it(tmp_path, episodes, name):
    graph = episodes.graph
    views = open_features(write_features(tmp_path / name, numbered()), graph)
    b = np.array([graph.number["s", "b"]])
    # From b, a lies along -x, c along +x and d along +y.
    assert views.features_at(b, graph.candidates[b].view)[0, :, 0].tolist() == [121, 115, 112]


def test_the_fingerprint_is_of_the_numbers_alone(tmp_path, episodes):
    def fingerprint(name, panoramas):
        return open_features(write_features(tmp_path / name, panoramas), episodes.graph).fingerprint

    changed = numbered() | {("s", "a"): np.zeros((36, 4))}
    backwards = dict(reversed(numbered().items()))
    assert fingerprint("f.tsv", numbered()) == fingerprint("f.hdf5", backwards)
    assert fingerprint("f.tsv", changed) != fingerprint("f.hdf5", numbered())


@pytest.mark.parametrize("way", RESAVED)
def test_a_resaved_tsv_reads_like_a_clean_one(tmp_path, episodes, way):
    clean = write_features(tmp_path / "f.tsv", numbered())
    header = "scanId\tviewpointId\timage_w\timage_h\tvfov\tfeatures\n"
    (tmp_path / "g.tsv").write_bytes(RESAVED[way](header + clean.read_text()))
    both = [open_features(tmp_path / name, episodes.graph) for name in ("f.tsv", "g.tsv")]
    assert both[0].fingerprint == both[1].fingerprint


def test_class_logits_can_be_left_out(tmp_path, episodes):
    path = write_features(tmp_path / "f.hdf5", numbered(1768))
    assert open_features(path, episodes.graph, 768).features_at(
        np.array([0]), np.array([[3]])
    ).shape == (
        1,
        1,
        768,
    )
    with pytest.raises(InputError, match="1768 wide, so it cannot give 2048"):
        open_features(path, episodes.graph, 2048)
    assert [open_features(path, episodes.graph, w).width for w in (None, 1768)] == [768, 1768]


@formats
@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        (None, "no features for the viewpoint d of s"),
        (np.zeros((36, 5)), r"(viewpoint d of s\)|s_d): width 5, where the file began with 4"),
        (np.zeros((35, 4)), r"(viewpoint d of s\): cut short|s_d: shape \(35, 4\))"),
        (np.full((36, 4), np.nan), r"(viewpoint d of s\)|s_d): the features hold NaN"),
    ],
)
def test_a_fault_names_the_viewpoint(tmp_path, episodes, name, replacement, message):
    panoramas = numbered() | {("s", "d"): replacement}
    path = write_features(tmp_path / name, {k: v for k, v in panoramas.items() if v is not None})
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        open_features(path, episodes.graph)


@formats
def test_a_download_that_was_cut_short_leaves_no_cache(tmp_path, monkeypatch, episodes, name):
    monkeypatch.setenv("WAYWORD_CACHE", str(tmp_path / "cache"))
    path = write_features(tmp_path / name, numbered())
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(InputError, match="cut short"):
        open_features(path, episodes.graph)
    assert {path.suffix for path in (tmp_path / "cache").glob("*/*")} <= {".lock"}


def test_a_file_is_converted_once_and_again_if_its_cache_is_damaged(
    tmp_path, monkeypatch, episodes
):
    monkeypatch.setenv("WAYWORD_CACHE", str(tmp_path / "cache"))
    path, reads = write_features(tmp_path / "f.tsv", numbered()), []
    monkeypatch.setattr(features, "read_panoramas", lambda p: reads.append(p) or read_panoramas(p))
    first = open_features(path, episodes.graph).fingerprint
    assert (open_features(path, episodes.graph).fingerprint, len(reads)) == (first, 1)
    os.truncate(next(cache_folder("features-1").glob("*.f32")), 10)
    with pytest.warns(InputWarning, match="rebuilt"):
        assert (open_features(path, episodes.graph).fingerprint, len(reads)) == (first, 2)


@pytest.mark.parametrize(
    ("ending", "old", "new"),
    [
        ("f32", np.float32(112).tobytes(), np.float32(7).tobytes()),
        ("json", b'"s_a", "s_b"', b'"s_b", "s_a"'),
        ("json", b'"keys"', b"\xff"),
    ],
)
def test_a_cache_that_was_overwritten_in_place_is_rebuilt(
    tmp_path, monkeypatch, episodes, ending, old, new
):
    monkeypatch.setenv("WAYWORD_CACHE", str(tmp_path / "cache"))
    path, graph = write_features(tmp_path / "f.tsv", numbered()), episodes.graph
    open_features(path, graph)
    (file,) = cache_folder("features-1").glob(f"*.{ending}")
    file.write_bytes(file.read_bytes().replace(old, new))
    with pytest.warns(InputWarning, match="rebuilt"):
        views = open_features(path, graph)
    assert views.features_at(np.array([graph.number["s", "b"]]), np.array([[12]]))[0, 0, 0] == 112


@pytest.mark.skipif(os.name == "nt", reason="Windows keeps no status-change time")
def test_an_edit_that_keeps_the_size_and_the_time_is_noticed(tmp_path, episodes):
    panoramas, graph = numbered(2048), episodes.graph
    before = write_features(path := tmp_path / "f.tsv", panoramas).stat()
    open_features(path, graph)
    panoramas["s", "a"][1, 0] = 7
    os.utime(write_features(path, panoramas), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert open_features(path, graph).features_at(np.array([0]), np.array([[1]]))[0, 0, 0] == 7


def test_copies_of_a_file_share_a_table_and_are_converted_once_each(tmp_path, episodes, capsys):
    paths = [write_features(tmp_path / name, numbered()) for name in ("f.tsv", "f.hdf5")]
    for path in paths * 2:
        open_features(path, episodes.graph)
    assert capsys.readouterr().err.count("converting") == 2


@pytest.mark.filterwarnings("ignore::wayword.common.errors.InputWarning")
def test_random_damage_to_a_tsv_gives_only_clean_errors(tmp_path):
    path, refused = write_features(tmp_path / "f.tsv", numbered(1)), 0
    for content in damaged_bytes(path.read_bytes(), 300):
        path.write_bytes(content)
        try:
            assert all(found.features.shape == (36, 1) for found in read_panoramas(path))
        except InputError:
            refused += 1
    assert refused > 200


@pytest.mark.parametrize("kind", ["float16", "float32", "float64"])
@pytest.mark.parametrize("width", [5, 512])
def test_a_tsv_is_read_in_the_type_that_it_was_written_in(tmp_path, kind, width):
    rng, path = np.random.default_rng(0), tmp_path / "f.tsv"
    normal = rng.normal(size=(36, width))
    samples = [normal, normal / 30, 20 * normal, normal.clip(0), rng.random((36, width))]
    samples += [normal.astype(np.float16), normal.astype(np.float32)]
    if kind == "float32":  # Probabilities, which are as widely spread as a misread file's numbers.
        samples += [np.exp(6 * normal - 30), np.exp(-8 * abs(normal)).astype(np.float16)]
    for numbers in samples:
        encoded = base64.b64encode(numbers.astype(kind).tobytes()).decode()
        path.write_text(f"s\ta\t640\t480\t60\t{encoded}\n")
        (panorama,) = read_panoramas(path)
        assert np.array_equal(panorama.features, numbers.astype(kind).astype(np.float32))
