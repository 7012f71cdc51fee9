from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import damaged_bytes, entry, write_data_folder

from wayword import Dataset, InputError, make_log, read_log, write_log


@pytest.fixture
def file(tmp_path, episodes):
    write_log(make_log(episodes, "expert"), tmp_path / "log.parquet")
    return tmp_path / "log.parquet"


def test_a_round_trip_keeps_the_edge_cases(tmp_path):
    """An immediate STOP, a time-out, and viewpoints with 0, 1 and 13 candidates."""
    spokes = {name: (np.cos(i), np.sin(i), 0.1 * i) for i, name in enumerate("abcdefghijklm")}
    points, edges = spokes | {"o": (0, 0, 0), "z": (9, 9, 9)}, [f"o{name}" for name in spokes]
    entries = [entry(1, "o"), entry(2, "aobocod", ["=1+1 दाएँ"], 4.0), entry(3, "om"), entry(4, "z")]
    episodes = Dataset(write_data_folder(tmp_path, entries, points, edges)).episodes("val")
    log = make_log(episodes, "expert", max_moves=3)
    write_log(log, tmp_path / "log.parquet")
    again = read_log(tmp_path / "log.parquet")
    assert (again.fingerprint, again.kind) == (log.fingerprint, "expert")
    assert again.stopped.tolist() == [True, False, True, True]
    assert again.actions[:3].tolist() == [
        [0, -100, -100, -100],
        [1, 2, 1, -100],
        [13, 0, -100, -100],
    ]


def test_a_log_of_many_row_groups_reads_back(houses, tmp_path):
    """The second row group brings viewpoints that the first does not have."""
    log = make_log(Dataset(houses).episodes("val_seen"), "noisy30")
    log = log.select(np.r_[np.full(8192, log.paths.lengths.argmin()), np.arange(len(log))])
    log = replace(log, ids=tuple(map(str, range(len(log)))))
    write_log(log, tmp_path / "log.parquet")
    assert pq.read_metadata(tmp_path / "log.parquet").num_row_groups == 2
    assert read_log(tmp_path / "log.parquet").fingerprint == log.fingerprint


def test_a_row_stands_alone(file):
    row = pq.read_table(file).to_pylist()[1]
    assert (row["id"], row["scan"], row["goal"]) == ("2_0", "s", {"x": 0, "y": 2, "z": 0})
    assert [step["viewpoint"] for step in row["steps"]] == list("abde")
    assert [step["heading"] for step in row["steps"]] == pytest.approx(
        [0, np.pi / 2, 0, -np.pi / 2]
    )
    assert row["steps"][0]["candidates"] == [{"viewpoint": "b", "x": 2, "y": 0, "z": 0}]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda row: row["steps"].pop(1), "instruction 2_0: move 1 has no edge"),
        (lambda row: row["steps"].clear(), "instruction 2_0: 0 steps"),
        (lambda row: row["steps"].append(row["steps"][-1]), "2_0: two steps in a row"),
        (lambda row: row.update(id="1_0"), "instruction 1_0: the id is repeated"),
        (lambda row: row["steps"][0].update(x=5.0), "viewpoint a of s has two positions"),
        (lambda row: row["goal"].update(x=np.nan), "not finite"),
        (lambda row: row["steps"][0]["candidates"][0].update(viewpoint=None), "null"),
    ],
)
def test_an_edited_log_is_checked(file, edit, message):
    table = pq.read_table(file)
    rows = table.to_pylist()
    edit(rows[1])
    pq.write_table(pa.Table.from_pylist(rows, table.schema), file)
    with pytest.raises(InputError, match=f"log.parquet.*{message}"):
        read_log(file)


@pytest.mark.parametrize(
    ("header", "message"), [({}, "not a wayword log"), ({"wayword": '{"format": 2}'}, "newer")]
)
def test_the_format_version_is_checked(file, header, message):
    pq.write_table(pq.read_table(file).replace_schema_metadata(header), file)
    with pytest.raises(InputError, match=message):
        read_log(file)


def test_random_damage_never_gives_a_wrong_log(file):
    expected, refused = read_log(file).fingerprint, 0
    for content in damaged_bytes(file.read_bytes(), 300):
        file.write_bytes(content)
        try:
            assert read_log(file).fingerprint == expected
        except InputError:
            refused += 1
    assert refused > 150
