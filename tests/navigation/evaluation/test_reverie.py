"""REVERIE's rule of success, against values worked by hand and a second reading of the boxes."""

import gzip
import json
import shutil
import tarfile

import pytest
from support import entry, read, save, write_data_folder

import wayword

# Both entries have the path a-b-c-f, 7 m. Object 7 is in sight from f and d, and 8 from c and f.
SIGHT = {"a": {"7": []}, "c": {"7": [], "8": [3]}, "d": {"7": [0]}, "f": {"7": [1], "8": [2]}}
WALKS = {"1_7_0": "abd", "1_7_1": "abcfc", "1_8_0": "abdbc", "1_8_1": "a"}


def boxes(name):
    return {item: {"visible_pos": views} for item, views in SIGHT.get(name, {}).items()}


@pytest.fixture
def reverie(tmp_path):
    folder = write_data_folder(tmp_path / "reverie", [])
    (folder / "R2R_val.json").unlink()
    entries = [entry(1, "abcf", ["find it"] * 2) | {"id": f"1_{n}", "objId": n} for n in (7, 8)]
    for split in "val", "train":
        save(folder / f"REVERIE_{split}.json", entries)
    save(folder / "REVERIE_test.json", [entry(0, "a") | {"id": "55", "path_id": None}])
    for name in "abcdef":
        save(folder / f"BBox/s_{name}.json", {name: boxes(name)})
    save(tmp_path / "p.json", [{"instr_id": i, "trajectory": list(w)} for i, w in WALKS.items()])
    return folder


def score(cli, folder, *flags):
    return cli("nav", "score", folder.parent / "p.json", "--data", folder, "--split", "val", *flags)


@pytest.mark.parametrize("layout", ["own", "duet"])
def test_scores_match_values_worked_by_hand(cli, reverie, layout):
    if layout == "duet":
        shutil.rmtree(reverie / "BBox")
        save(reverie / "annotations/BBoxes.json", {f"s_{name}": boxes(name) for name in "abcdef"})
        (reverie / "REVERIE_val.json").rename(reverie / "annotations/REVERIE_val_enc.json")
    scores = json.loads(score(cli, reverie, "--json").out)
    # The first sees its object after 4 m, 7 m from the path's end. The third walks 8 m for 7.
    assert (scores["sr"], scores["osr"], scores["object_in_sight"]) == (50, 75, True)
    assert scores["spl"] == pytest.approx(100 * (1 + 7 / 8) / 4)
    assert json.loads(score(cli, reverie, "--json", "--beacon").out)["sr"] == 75
    assert "REVERIE's rule" in score(cli, reverie).out


def test_the_three_metre_rule_is_never_used_in_its_place(cli, reverie):
    assert "in sight" in score(cli, reverie, "--beacon", "--radius", 2).err
    assert score(cli, reverie, "--dataset", "r2r").code == 2
    shutil.rmtree(reverie / "BBox")
    assert "unpack its bounding boxes" in score(cli, reverie).err
    assert cli("data", "check", reverie).code == 1
    (reverie / "BBox").mkdir()
    assert "no boxes for the buildings s" in score(cli, reverie).err
    save(reverie / "REVERIE_val.json", [entry(1, "ab") | {"id": "1_7"}])
    assert "no 'objId' key" in score(cli, reverie).err


def test_reverie_can_be_checked_logged_trained_on_and_predicted(cli, reverie, tmp_path):
    log, run, data = tmp_path / "log.parquet", tmp_path / "run", ("--data", reverie)
    assert cli("data", "check", reverie).code == 0
    assert cli("nav", "log", *data, "--kind", "expert", "--out", log).code == 0
    assert wayword.read_log(log).ids == tuple(WALKS)
    short = "--updates", 2, "--width", 16
    assert (
        cli("nav", "train", *data, "--logs", log, "--method", "bc", *short, "--out", run).code == 0
    )
    result = json.loads(cli("nav", "eval", run, "--split", "val", "--json").out)
    assert result["controls"]["explorer"]["beacon"]["sr"] == 100
    assert cli("nav", "predict", run, "--split", "test", "--out", tmp_path / "t.json").code == 0
    assert [row["instr_id"] for row in read(tmp_path / "t.json")] == ["55_0"]


def test_real_walks_score_as_the_boxes_say(real, tmp_path):
    entries = read(real / "reverie/REVERIE_val_unseen.json")
    walks = json.loads(
        gzip.decompress((real / "oracle/predictions/val_unseen_seq2seq.json.gz").read_bytes())
    )
    walked = {walk["instr_id"]: walk["trajectory"] for walk in walks}
    entries = [e for e in entries if f"{e['path_id']}_0" in walked and e["scan"] < "F"]
    with tarfile.open(real / "reverie/BBox.tar.gz") as archive:
        wanted = tuple({f"BBox/{e['scan']}" for e in entries})
        members = (member for member in archive if member.name.startswith(wanted))
        archive.extractall(tmp_path, members, filter="data")
    for scan in {e["scan"] for e in entries}:
        name = f"connectivity/{scan}_connectivity.json"
        save(tmp_path / name, read(real / "r2r" / name))
    save(tmp_path / "REVERIE_val.json", entries)
    rows, succeeded = [], []
    for e in entries:
        trajectory = walked[f"{e['path_id']}_0"]
        end = trajectory[-1][0]
        item = read(tmp_path / f"BBox/{e['scan']}_{end}.json")[end].get(str(e["objId"]), {})
        for j in range(len(e["instructions"])):
            rows.append({"instr_id": f"{e['id']}_{j}", "trajectory": trajectory})
            succeeded.append(bool(item.get("visible_pos")))
    scores = wayword.score_file(
        save(tmp_path / "p.json", rows), wayword.Dataset(tmp_path).episodes("val")
    )
    assert 0 < scores["sr"] == pytest.approx(100 * sum(succeeded) / len(succeeded))
