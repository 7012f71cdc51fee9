"""Comparing two agents, and scoring part of a split or each episode."""

import csv
import json

import numpy as np
import pytest
from scipy import stats
from selenium.webdriver.common.by import By
from support import entry, read, save, write_data_folder

import wayword
from wayword.common.statistics import clustered_interval, episode_interval, interval

# Every path is a-b-c-f, and only f is a success: c is exactly 3 m from it.
FIRST = ["abcf", "abcfc", "ab", "abd"]
SECOND = ["a", "abdbcf", "abcf", "abde"]
VAL_UNSEEN = [300, 45, 192, 279, 300, 294, 180, 300, 18, 141, 300]


def predictions(path, walks):
    rows = [{"instr_id": f"{n}_0", "trajectory": list(w)} for n, w in enumerate(walks) if w]
    return save(path, rows)


@pytest.fixture
def split(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    predictions(tmp_path / "a.json", FIRST), predictions(tmp_path / "b.json", SECOND)
    entries = [entry(n, "abcf", [f"=<b>walk {n}</b>"]) for n in range(4)]
    return "--data", write_data_folder(tmp_path / "world", entries), "--split", "val"


def test_differences_are_those_of_the_scores(cli, split):
    result = json.loads(cli("nav", "compare", "a.json", "b.json", *split, "--json").out)
    a, b = (json.loads(cli("nav", "score", f, *split, "--json").out) for f in ("a.json", "b.json"))
    for key in "tl", "ne", "sr", "osr", "spl", "ndtw", "sdtw", "cls":
        assert result[key]["difference"] == a[key] - b[key]
        assert result[key]["over_instructions"] is result[key]["over_buildings"] is None
    assert "An interval needs 10 episodes" in cli("nav", "compare", "a.json", "b.json", *split).out


def test_enough_episodes_get_students_interval_within_what_is_possible(tmp_path):
    data = write_data_folder(tmp_path / "world", [entry(n, "abcf") for n in range(20)])
    a, b = predictions(tmp_path / "a.json", FIRST * 5), predictions(tmp_path / "b.json", SECOND * 5)
    paired = stats.ttest_rel([100, 0, 0, 0] * 5, [0, 100, 100, 0] * 5).confidence_interval()
    assert wayword.compare(a, b, data, "val")["sr"]["over_instructions"] == pytest.approx(paired)
    predictions(a, ["abcf"] * 20), predictions(b, ["a"] * 20)
    result = wayword.compare(a, b, data, "val")["sr"]
    assert (result["difference"], result["over_instructions"]) == (100, None)


@pytest.mark.parametrize("buildings", [2, 4, 5])
def test_an_interval_over_buildings_needs_five_and_stays_within_100(houses, tmp_path, buildings):
    episodes = wayword.Dataset(houses).episodes("train")
    building = episodes.graph.building[episodes.reference.start]
    sides = [[], []]
    for number, each in enumerate(np.unique(building)[:buildings]):
        for row in np.flatnonzero(building == each)[:6]:
            path = [episodes.graph.places[v][1] for v in episodes.reference.row(row)]
            walks = (path[:1], path) if number % 2 else (path, path[:1])
            for side, walk in zip(sides, walks, strict=True):
                side.append({"instr_id": episodes.ids[row], "trajectory": walk})
    a, b = save(tmp_path / "a.json", sides[0]), save(tmp_path / "b.json", sides[1])
    result = wayword.compare(a, b, houses, "train", partial=True)["sr"]
    assert result["over_buildings"] == ([-100, 100] if buildings == 5 else None)
    assert result["over_instructions"] is not None


@pytest.mark.parametrize("count", [3, 10, 30])
def test_a_small_sample_seldom_gets_an_interval_that_misses(count):
    """The exact probability, over every sample of wins, ties and losses."""
    for win, loss in (0.1, 0.1), (0.5, 0.5), (0.3, 0.05), (0.9, 0.02):
        missed = 0
        for wins, losses in ((w, n) for w in range(count + 1) for n in range(count + 1 - w)):
            counts = [wins, losses, count - wins - losses]
            share = stats.multinomial.pmf(counts, count, [win, loss, 1 - win - loss])
            if share > 1e-4 and (ends := episode_interval(np.repeat([1.0, -1.0, 0.0], counts))):
                missed += share * (not ends[0] <= win - loss <= ends[1])
        assert missed < 0.065


@pytest.mark.parametrize("spread", [0.0, 0.15])
def test_intervals_cover_no_difference_95_times_in_100(spread):
    """With `spread`, each building favours one agent, and neither is better over all buildings."""
    rng, building = np.random.default_rng(0), np.arange(11).repeat(VAL_UNSEEN)
    covered = []
    for _ in range(1000):
        rates = 0.6 + spread * rng.normal(size=(2, 11))
        a, b = rng.random((2, len(building))) < rates[:, building]
        gaps = 100.0 * a - 100.0 * b
        ends = clustered_interval(gaps, building), interval(gaps)
        covered.append([low <= 0 <= high for low, high in ends])
    over_buildings, over_instructions = np.mean(covered, axis=0)
    assert 0.92 <= over_buildings <= 0.98
    if spread:
        assert over_instructions < 0.6
    else:
        assert 0.92 <= over_instructions <= 0.98


def test_equal_clusters_give_students_interval_over_their_means():
    values = np.random.default_rng(0).normal(size=(5, 4))
    expected = stats.ttest_1samp(values.mean(axis=1), 0).confidence_interval()
    assert clustered_interval(values.ravel(), np.arange(5).repeat(4)) == pytest.approx(expected)


def test_files_that_lack_episodes_need_partial(cli, split, tmp_path):
    predictions(tmp_path / "a.json", [*FIRST[:3], ""])
    predictions(tmp_path / "b.json", ["", *SECOND[1:]])
    for command in ("score", "a.json"), ("compare", "a.json", "b.json"):
        refused = cli("nav", *command, *split)
        assert (refused.code, "--partial" in refused.err) == (2, True)
    scores = json.loads(cli("nav", "score", "a.json", *split, "--partial", "--json").out)
    assert (scores["episodes"], scores["missing"], round(scores["sr"])) == (3, 1, 33)
    result = json.loads(
        cli("nav", "compare", "a.json", "b.json", *split, "--partial", "--json").out
    )
    assert (result["episodes"], result["sr"]["difference"]) == (2, -100)
    predictions(tmp_path / "b.json", ["", "", "", "a"])
    assert "in common" in cli("nav", "compare", "a.json", "b.json", *split, "--partial").err


def test_a_row_for_each_instruction(cli, split, tmp_path):
    for name in "rows.csv", "rows.csv", "rows.jsonl":
        assert cli("nav", "score", "a.json", *split, "--per-episode", name).code == 0
    rows = list(csv.DictReader((tmp_path / "rows.csv").read_text("utf-8").splitlines()))
    kinds = ["succeeded", "passed the goal", "stopped short", "never came near"]
    assert [row["outcome"] for row in rows] == kinds
    assert [(float(r["tl"]), float(r["ne"])) for r in rows] == [(7, 0), (10, 3), (2, 5), (4, 7)]
    assert rows[0]["instruction"].startswith("'=")
    assert json.loads((tmp_path / "rows.jsonl").read_text("utf-8").splitlines()[0])["sr"] == 100
    assert cli("nav", "score", "a.json", *split, "--per-episode", "a.json", "--force").code == 2
    assert len(read(tmp_path / "a.json")[0]) == 2


def test_a_run_does_not_differ_from_its_own_predictions(cli, run, houses, tmp_path):
    file = tmp_path / "p.json"
    cli("nav", "predict", run, "--split", "val_seen", "--limit", 20, "--out", file)
    result = wayword.compare(run, file, houses, "val_seen", partial=True)
    assert (result["episodes"], result["tl"]["difference"]) == (20, 0)


def test_anyones_file_is_drawn_and_reported(cli, split, tmp_path):
    assert cli("nav", "draw", "b.json", *split, "--episode", "1_0", "--out", "b.svg").code == 0
    assert "b.json: 5 moves, ends 0.0 m" in (tmp_path / "b.svg").read_text("utf-8")
    assert "needs --data" in cli("report", "b.json").err
    assert cli("report", "b.json", *split).code == 0
    (table,) = (tmp_path / "report-tables").glob("*scores.csv")
    assert "self-stop,b.json,4,6.0,4.0,50.0" in table.read_text("utf-8")


def test_the_page_opens_the_episodes_that_differ_in_a_browser(cli, split, browser, tmp_path):
    assert cli("nav", "compare", "a.json", "b.json", *split, "--out", "page").code == 0
    browser.get((tmp_path / "page/report.html").as_uri())

    def texts(selector):
        return [found.text for found in browser.find_elements(By.CSS_SELECTOR, selector)]

    assert texts(".episode option") == [
        "0_0: only A succeeds",
        "1_0: only B succeeds",
        "2_0: only B succeeds",
    ]
    assert "never came near 1 (25.0%) 1 (25.0%)" in texts("tr")
    for option in ".episode option:nth-child(2)", ".agent option:last-child":
        browser.find_element(By.CSS_SELECTOR, option).click()
    assert texts(".instruction") == ["=<b>walk 1</b>"]
    assert texts(".status") == ["Move 0 of 5, 7.0 m from the goal."]
    assert len(browser.find_element(By.CSS_SELECTOR, ".other").get_attribute("points").split()) == 5
    assert browser.get_log("browser") == []
