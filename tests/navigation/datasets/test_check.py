import json
import shutil

import numpy as np
from support import entry, save, write_features


def test_a_valid_folder_lists_its_parts_and_commands(cli, houses):
    result = cli("data", "check", houses)
    assert result.code == 0
    for expected in (
        "train (R2R_train.json): 1200 instructions in 10 buildings",
        "120 instructions in 1 buildings, with no goals",
        "missing:\n  image features\nfaults:\n  none",
        "nav train --logs KIND --views captions|none",
        "nav score --split train|val_seen|val_unseen\n",
    ):
        assert expected in result.out


def test_every_faulty_file_is_reported_at_once(cli, world):
    save(world / "R2R_train.json", [entry(1, "ab", [" "])])
    shutil.copy(world / "R2R_val.json", world / "R2R_val_unseen.json")
    (world / "R2R_val.json").write_text("<html>")
    (world / "log.parquet").write_text("PAR1")
    (world / ".R2R_test.json.partial").touch()
    save(world / "captions/s.json", {})
    write_features(world / "features/f.tsv", {("s", "a"): np.zeros((36, 2))})
    result = cli("data", "check", world, "--json")
    report = json.loads(result.out)
    causes = [
        "unfinished",
        "HTML page",
        "1 empty",
        "not unseen",
        "not a Parquet",
        "no captions",
        "no features",
    ]
    assert result.code == 1
    assert all(cause in fault for cause, fault in zip(causes, report["faults"], strict=True))
    assert report["commands"][0] == "nav train --logs KIND --views none"


def test_an_empty_folder_has_a_fault_and_a_missing_one_is_bad_input(cli, tmp_path):
    assert cli("data", "check", tmp_path).code == 1
    assert cli("data", "check", tmp_path / "absent").code == 2


def test_an_empty_folder_of_captions_gets_a_plain_sentence(cli, world):
    (world / "captions/s.json").unlink()
    report = json.loads(cli("data", "check", world, "--json").out)
    assert not any("captions" in line for line in report["holds"])
    assert any("does not have them" in line for line in report["missing"])
