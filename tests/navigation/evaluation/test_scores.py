from math import exp

import numpy as np
import pytest
from support import entry, read, save, write_data_folder

from wayword import Dataset, InputError, evaluate, score_file
from wayword.navigation.buildings.paths import Paths
from wayword.navigation.buildings.policies import expert
from wayword.navigation.evaluation.scores import score
from wayword.navigation.evaluation.subsets import most_moves_away, subset_rows

OFFICIAL = {
    "tl": ("length", 1),
    "ne": ("nav_error", 1),
    "sr": ("success_rate", 100),
    "osr": ("oracle success_rate", 100),
    "spl": ("spl", 100),
}
HAMT = {"ndtw": "nDTW", "sdtw": "SDTW", "cls": "CLS", "spl_reference": "spl"}


def scored(tmp_path, reference, walked):
    episodes = Dataset(write_data_folder(tmp_path, [entry(1, reference)])).episodes("val")
    return score(episodes, Paths.from_lists([[episodes.graph.number["s", v] for v in walked]]))


def test_every_oracle_file_gets_its_published_scores(real, val_unseen):
    oracle = read(real / "oracle/scores.json")
    assert len(oracle) == len(list((real / "oracle/predictions").iterdir())) == 6
    for theirs in oracle.values():
        expected = {ours: theirs["official"][key] * by for ours, (key, by) in OFFICIAL.items()}
        if "hamt_repeats_collapsed" in theirs:
            expected |= {ours: theirs["hamt_repeats_collapsed"][key] for ours, key in HAMT.items()}
        scores = score_file(real / "oracle" / theirs["file"], val_unseen)
        assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=1e-6, rel=0)


def test_worked_values_for_a_detour_that_ends_near_the_goal(tmp_path):
    scores = scored(tmp_path, "abde", "abcbd")
    # The warp pairs c with b (2 m) and d with e (2 m). Only e is off the walk, by 2 m.
    ndtw, coverage = exp(-4 / (3 * 4)), (3 + exp(-2 / 3)) / 4
    cls = coverage * 6 * coverage / (6 * coverage + abs(6 * coverage - 8))
    expected = {"tl": 8, "ne": 2, "sr": 100, "osr": 100, "spl": 75}
    expected |= {"ndtw": 100 * ndtw, "sdtw": 100 * ndtw, "cls": 100 * cls}
    assert {key: scores[key] for key in expected} == pytest.approx(expected)


def test_success_is_strictly_under_three_metres_along_the_graph(tmp_path):
    assert scored(tmp_path, "abcf", "abc")["sr"] == 0
    assert scored(tmp_path, "abde", "a")["sr"] == 0  # 2 m away, through a wall.
    passed_by = scored(tmp_path, "abde", "abdb")
    assert (passed_by["sr"], passed_by["osr"]) == (0, 100)


def test_spl_uses_the_shortest_distance_and_offers_the_references(tmp_path):
    scores = scored(tmp_path, "abdbc", "abdbc")
    assert (scores["spl"], scores["spl_reference"]) == (50, 100)
    assert scored(tmp_path, "aba", "a")["spl"] == 100


def test_the_beacon_cuts_at_first_arrival_and_leaves_out_starts_within_it(tmp_path):
    episodes = Dataset(write_data_folder(tmp_path, [entry(1, "abde"), entry(2, "abcb")])).episodes(
        "val"
    )
    file = save(
        tmp_path / "p.json", [{"instr_id": f"{i}_0", "trajectory": list("abdbcf")} for i in (1, 2)]
    )
    plain, cut = score_file(file, episodes), score_file(file, episodes, beacon=3.0)
    assert (plain["sr"], plain["episodes"], plain["left_out"]) == (0, 2, 0)
    assert (cut["sr"], cut["tl"], cut["episodes"], cut["left_out"]) == (100, 4, 1, 1)


def test_a_test_split_cannot_be_scored(tmp_path):
    episodes = Dataset(write_data_folder(tmp_path, [entry(1, "a")])).episodes("val")
    file = save(tmp_path / "p.json", [{"instr_id": "1_0", "trajectory": ["a"]}])
    with pytest.raises(InputError, match=r"R2R_val.json: its paths hold only a start"):
        score_file(file, episodes)
    with pytest.raises(InputError, match="only a start"):
        evaluate(lambda *_: pytest.fail("it should not walk"), episodes)


def test_the_controls_score_as_expected_and_no_cell_is_impossible(val_unseen):
    result = evaluate(expert(val_unseen), val_unseen, revisits="forbid")
    beacon = {name: scores["beacon"] for name, scores in result["controls"].items()}
    assert result["protocols"]["self-stop"]["ndtw"] == 100
    assert (beacon["random-walk"]["sr"], beacon["random-walk"]["spl"]) == pytest.approx(
        (26, 17), abs=2
    )
    assert (beacon["explorer"]["sr"], beacon["explorer"]["spl"]) == pytest.approx((44, 31), abs=2)
    for table in result["protocols"], *result["controls"].values():
        assert list(table) == ["self-stop", "beacon", "beacon-no-stop"]
        assert all(scores["spl"] <= scores["sr"] <= scores["osr"] for scores in table.values())


def test_subsets_count_consecutive_moves_away_from_the_goal(tmp_path):
    paths = ["abcf", "abde", "bcfcbde", "abdbcbde"]
    episodes = Dataset(write_data_folder(tmp_path, [entry(*p) for p in enumerate(paths)])).episodes(
        "val"
    )
    assert most_moves_away(episodes).tolist() == [0, 1, 2, 2]
    assert [subset_rows(episodes, s).tolist() for s in ("easy", "tough", "t2")] == [
        [0],
        [1, 2, 3],
        [2, 3],
    ]
    with pytest.raises(InputError, match="no episode is in the subset t3"):
        subset_rows(episodes, "t3")


def test_the_tough_share_of_val_unseen(val_unseen):
    assert np.round(100 * len(subset_rows(val_unseen, "tough")) / len(val_unseen), 1) == 30.1


def test_a_file_for_one_subset_need_not_cover_the_rest(tmp_path, episodes):
    file = save(tmp_path / "p.json", [{"instr_id": "2_0", "trajectory": list("abde")}])
    assert score_file(file, episodes, subset="tough")["sr"] == 100
    with pytest.raises(InputError, match="missing"):
        score_file(file, episodes, subset="easy")


def test_evaluate_reuses_the_self_stop_rollout_for_the_beacon(houses):
    episodes, walks = Dataset(houses).episodes("val_unseen"), []

    def straight_ahead(seen, memory, token):
        walks.append(seen.walk.step == 0)
        stop = np.full(len(token), 9.0 if seen.walk.step == 7 else -9.0)
        return np.column_stack([stop, np.cos(seen.turn)]), None

    alone = evaluate(straight_ahead, episodes, protocols=["beacon"])["protocols"]
    once = sum(walks)
    both = evaluate(straight_ahead, episodes, protocols=["self-stop", "beacon"])["protocols"]
    assert both["beacon"] == pytest.approx(alone["beacon"])
    assert both["beacon"]["sr"] > both["self-stop"]["sr"]
    assert sum(walks) == 2 * once
