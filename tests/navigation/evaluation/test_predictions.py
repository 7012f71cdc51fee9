import json
import math

import numpy as np
import pytest
from support import damaged_values, entry, names, read, save, write_data_folder

from wayword import Dataset, InputError, score_file
from wayword.navigation.evaluation.predictions import Predictions, read_predictions

SECOND = {"instr_id": "2_0", "trajectory": ["a"]}


def first(trajectory):
    return {"instr_id": "1_0", "trajectory": trajectory}


@pytest.mark.parametrize(
    "trajectory",
    [
        [["a", 0, 0], ["a", 0.5, 0], ["b", 1.5, 0], ["d", 0, 0], ["e", 0, 0]],
        [["a"], ["b"], ["d"], ["e"]],
        [["a"], ["b", "d"], ["e"]],
        [["a"], ["b", "d", "e"]],
        ["a", "b", "d", "e"],
    ],
)
def test_every_form_of_trajectory_is_one_path(tmp_path, episodes, trajectory):
    paths = read_predictions(save(tmp_path / "p.json", [SECOND, first(trajectory)]), episodes).paths
    assert names(episodes.graph, paths.row(0)) == "abde"


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([first(["a", "c"]), SECOND], "instruction 1_0: move 1 has no edge, from a to c"),
        ([first(["b", "c"]), SECOND], "instruction 1_0: wrong start"),
        ([first(["a", "z"]), SECOND], "instruction 1_0: unknown viewpoint z"),
        ([first([]), SECOND], "instruction 1_0: 'trajectory' should be a list that is not empty"),
        ([first([[0, "a"]]), SECOND], r"instruction 1_0: the step \[0, 'a'\] is not"),
        ([SECOND], "missing.*1_0"),
        ([first(["a"]), SECOND, SECOND], "instruction 2_0: the id is repeated"),
        ([SECOND | {"instr_id": "9_0"}], "instruction 9_0: unknown id"),
    ],
)
def test_what_the_leaderboard_would_reject_is_refused(tmp_path, episodes, entries, message):
    with pytest.raises(InputError, match=f"p.json.*{message}"):
        read_predictions(save(tmp_path / "p.json", entries), episodes)


def test_a_folder_with_a_file_for_each_case_as_mapgpt_writes(tmp_path, world, cli):
    (folder := tmp_path / "output/preds").mkdir(parents=True)
    for name, walk in ("1_0", "abcf"), ("2_0", "ab"):
        case = {"instr_id": name, "trajectory": [[v] for v in walk], "scan": "s", "a_t": {0: 1}}
        case |= {"gt_traj": list("abcf"), "evaluation": {"success": [1.0], "instr_id": [name]}}
        text = json.dumps(case, sort_keys=True, indent=4)
        (folder / f"case_InstrID_{name}.json").write_text(text)
    (folder / "._case_InstrID_1_0.json").write_bytes(b"\0\5")
    split, one = ("--data", world, "--split", "val"), folder / "case_InstrID_1_0.json"
    scores = json.loads(cli("nav", "score", folder, *split, "--json").out)
    assert [scores[key] for key in ("episodes", "sr", "tl")] == [2, 50, 4.5]
    compared = json.loads(cli("nav", "compare", folder, one, *split, "--partial", "--json").out)
    assert (compared["episodes"], compared["sr"]["a"]) == (1, 100)
    assert cli("nav", "draw", folder, *split, "--out", tmp_path / "a.svg").code == 0
    assert cli("nav", "import", folder, *split, "--out", tmp_path / "l.parquet").code == 0
    assert cli("report", folder, *split).code == 0
    assert f"perhaps {folder}" in cli("nav", "score", folder.parent, *split).err
    (folder / "copy.json").write_text(one.read_text())
    assert (
        f"repeated ({one}, and {folder / 'copy.json'})" in cli("nav", "score", folder, *split).err
    )
    one.write_text(one.read_text()[:-9])
    assert f"{one}: the JSON is cut short" in cli("nav", "score", folder, *split).err


def test_a_fourth_instruction_is_scored_if_given_and_never_demanded(tmp_path):
    episodes = Dataset(write_data_folder(tmp_path, [entry(1, "abcf", "wxyz")])).episodes("val")
    entries = [
        {"instr_id": f"1_{j}", "trajectory": list("abcf" if j < 3 else "a")} for j in range(4)
    ]
    assert score_file(save(tmp_path / "p.json", entries[:3]), episodes)["sr"] == 100
    assert score_file(save(tmp_path / "p.json", entries), episodes)["sr"] == 75


@pytest.mark.parametrize("name", ["p.json", "p.json.gz"])
def test_written_predictions_read_back(tmp_path, episodes, name):
    Predictions(episodes, episodes.reference).write(tmp_path / name)
    paths = read_predictions(tmp_path / name, episodes).paths
    assert (paths.viewpoint == episodes.reference.viewpoint).all()


def test_written_predictions_are_the_leaderboards_triples(tmp_path, episodes):
    Predictions(episodes, episodes.reference).write(tmp_path / "p.json")
    triples = [["a", 0, 0], ["b", math.pi / 2, 0], ["d", 0, 0], ["e", 3 * math.pi / 2, 0]]
    assert read(tmp_path / "p.json")[1] == {"instr_id": "2_0", "trajectory": triples}


def test_random_faults_give_only_clean_errors(tmp_path, episodes):
    refused = 0
    for value in damaged_values([first([["a", 0, 0], ["b", "c"], "f"]), SECOND], 400):
        try:
            scores = score_file(save(tmp_path / "p.json", value), episodes)
            assert scores["spl"] <= scores["sr"] <= scores["osr"]
        except InputError:
            refused += 1
    assert refused > 300


@pytest.mark.parametrize("command", ["score", "import"])
@pytest.mark.parametrize("form", ["as written", "indented", "on one line", "parquet"])
def test_a_log_is_told_from_a_file_of_trajectories(tmp_path, world, cli, command, form):
    split = ["--data", world, "--split", "val"]
    log = tmp_path / "l.parquet"
    file = tmp_path / "l.json"
    cli("nav", "log", *split, "--kind", "expert", "--out", log)
    cli("nav", "export", log, "--out", file)
    if form in ("indented", "on one line"):
        file.write_text(json.dumps(read(file), indent=2 if form == "indented" else None))
    out = ["--out", tmp_path / "out.parquet"] if command == "import" else []
    result = cli("nav", command, log if form == "parquet" else file, *split, *out)
    assert (result.code, "is a log, as `nav" in result.err) == (2, True)


def test_ids_outside_a_subset_are_ignored_and_not_reported_as_unknown(tmp_path, episodes):
    file = save(tmp_path / "p.json", [first(["a"]), SECOND])
    assert score_file(file, episodes, subset="tough")["episodes"] == 1
    tough = episodes.select(np.array([1]))
    assert score_file(file, tough)["episodes"] == 1
    with pytest.raises(InputError, match="--subset leaves it out"):
        tough.find("1_0")
    with pytest.raises(InputError, match=r"missing.*made with --subset"):
        score_file(save(file, [SECOND]), episodes)


@pytest.mark.parametrize(("key", "dataset"), [("midstop", "R2R-Back"), ("objId", "REVERIE")])
def test_a_dataset_with_another_rule_of_success_is_refused(tmp_path, cli, key, dataset):
    data = write_data_folder(tmp_path / "data", [entry(1, "abcfcba") | {key: "f"}])
    still = save(tmp_path / "p.json", [first(["a"])])
    result = cli("nav", "score", still, "--data", data, "--split", "val")
    assert (result.code, key in result.err, dataset in result.err) == (2, True, True)
