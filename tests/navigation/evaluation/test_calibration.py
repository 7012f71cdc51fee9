"""The chance of success, `nav follow`, and telling a stepped agent where it really is."""

import json
import shutil

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, softmax
from support import ROOT, read, save

import wayword
from wayword import Candidate
from wayword.navigation.evaluation.calibration import Logistic, auc, calibration_error

LEFT, RIGHT, BACK = Candidate("l", -1.5, 0, 2), Candidate("r", 1.5, 0, 2), Candidate("s", 3, 0, 2)
VIEWS = {"captions": ["a wall", "a door to a kitchen"] * 4}


def test_the_regression_auc_and_calibration_error_match_known_values():
    rng = np.random.default_rng(0)
    features = rng.normal(5, 3, (4000, 2))
    truth = expit(0.5 * features[:, 0] - 2)
    succeeded = rng.random(len(truth)) < truth
    chance = Logistic.fit(features, succeeded, np.ones(len(succeeded)))(features)
    assert np.abs(chance - truth).mean() < 0.02
    coarse = chance.round(1)
    wins = stats.mannwhitneyu(coarse[succeeded], coarse[~succeeded]).statistic
    assert auc(coarse, succeeded) == pytest.approx(wins / succeeded.sum() / (~succeeded).sum())
    given, outcome = np.array([0.25, 0.25, 1.0, 0.9]), np.array([True, False, True, False])
    assert calibration_error(given, outcome) == pytest.approx((0.5 + 0.9) / 4)


def test_predict_follow_and_stepping_give_the_same_chance_of_success(
    cli, run, houses, tmp_path, monkeypatch
):
    file, picture = tmp_path / "p.json", tmp_path / "route.svg"
    cli("nav", "predict", run, "--split", "val_unseen", "--out", file)
    scores = wayword.score_file(file, wayword.Dataset(houses).episodes("val_unseen"))
    chances = [entry["chance_of_success"] for entry in read(file)]
    assert read(run / "calibration.json")["split"] == "val_seen"
    assert np.mean(chances) == pytest.approx(scores["sr"] / 100, abs=0.12)

    task = read(houses / "R2R_val_unseen.json")[0]
    text, start, heading = task["instructions"][0], task["path"][0], task["heading"]
    where = "--building", task["scan"], "--heading", heading, "--out", picture
    result = json.loads(cli("nav", "follow", run, text, "--start", start, *where, "--json").out)
    assert result["route"] == [step[0] for step in read(file)[0]["trajectory"]]
    assert result["chance_of_success"] == pytest.approx(chances[0], abs=1e-3)
    assert f"{result['chance_of_success']:.0%} chance of success" in picture.read_text("utf-8")
    near = "--start={:.1f},{:.1f}".format(*result["positions"][0])
    assert cli("nav", "follow", run, text, near, *where).out.startswith(" > ".join(result["route"]))

    monkeypatch.syspath_prepend(ROOT / "examples")
    building = __import__("step_by_hand").Building(houses, task["scan"])
    journey = wayword.load(run).start(text, start, heading)
    for here in result["route"][:15]:
        decision = journey.step(building.candidates(here), captions=building.captions[here])
        assert 0 < decision.chance_of_success < 1
    assert decision.chance_of_success == pytest.approx(chances[0], abs=1e-3)


def test_a_run_without_a_calibration_gets_one(cli, run, tmp_path):
    old, file = shutil.copytree(run, tmp_path / "old"), tmp_path / "p.json"
    (old / "calibration.json").unlink()
    assert (
        wayword.load(old).start("Exit the kitchen.", "s", 0).step([LEFT], **VIEWS).chance_of_success
        is None
    )
    cli("nav", "predict", old, "--split", "test", "--limit", 1, "--out", file)
    assert "chance_of_success" in read(file)[0]
    assert cli("nav", "calibrate", old, "--split", "train").code == 2
    assert cli("nav", "calibrate", old, "--split", "val_seen").code == 0
    assert read(old / "calibration.json") == read(run / "calibration.json")


def test_a_calibration_is_used_only_for_its_own_weights_and_decoding(cli, run, tmp_path):
    run, file = shutil.copytree(run, tmp_path / "run"), tmp_path / "p.json"
    other = "--revisits", "forbid", "--max-moves", 2

    def chances():
        cli("nav", "predict", run, "--split", "test", "--limit", 5, *other, "--out", file)
        return [entry["chance_of_success"] for entry in read(file)]

    def stepped(revisits):
        journey = wayword.load(run).start("Exit the kitchen.", "s", 0, revisits=revisits)
        return journey.step([LEFT], **VIEWS).chance_of_success

    before = chances()
    assert (stepped("allow") is None, stepped("forbid") is None) == (False, True)
    cli("nav", "calibrate", run, "--split", "val_seen", *other)
    assert chances() == before
    cli("nav", "calibrate", run, "--split", "val_seen", *other[:2])
    assert (stepped("allow") is None, stepped("forbid") is None) == (True, False)
    save(run / "calibration.json", read(run / "calibration.json") | {"weights_sha256": "0" * 64})
    assert stepped("forbid") is None


def test_a_fit_on_fewer_episodes_needs_force(cli, run, tmp_path):
    file = shutil.copytree(run, tmp_path / "run") / "calibration.json"
    command = "nav", "calibrate", file.parent, "--split", "val_seen", "--limit", 3
    assert (cli(*command).code, read(file)) == (2, read(run / "calibration.json"))
    assert (cli(*command, "--force").code, read(file)["episodes"]) == (0, 3)


def test_follow_says_what_is_wrong(cli, run, tmp_path):
    command = ("nav", "follow", run, "--out", tmp_path / "a.png")
    inside = ("--building", "house0x000")
    assert "--building one of house0x000" in cli(*command, "Go.", "--start", "v000").err
    assert "no viewpoint hall" in cli(*command, "Go.", "--start", "hall", *inside).err
    assert "degrees" in cli(*command, "Go.", "--start", "v000", *inside, "--heading", 90).err
    for text, fault in (" . ", "is empty"), ("Gehe zur Küche, the", "is mostly words"):
        result = cli(*command, text, "--start", "v000", *inside)
        assert (result.code, fault in result.err) == (0, True)


@pytest.mark.filterwarnings("ignore::wayword.InputWarning")
@pytest.mark.parametrize("name", ["lstm", "scout", "mtvm", "vlnbert"])
def test_moved_to_gives_the_probabilities_of_an_agent_that_chose_that_move(name):
    agent = wayword.load(ROOT / f"tests/stored/run-1-{name}")

    def after(first, *place):
        journey = agent.start("Turn left twice.", "s", 0.0)
        chosen = journey.step(first, **VIEWS).candidate
        if place:
            journey.moved_to(*place)
        return chosen, journey.step([BACK, Candidate("n", 0.3, 0, 1)], **VIEWS).probabilities

    chosen = after([LEFT, RIGHT], "l")[0]
    to = {place: after([LEFT, RIGHT], place)[1] for place in "lrs"}
    assert to["l"] != pytest.approx(to["r"], abs=1e-6)
    assert after([LEFT], RIGHT)[1] == to["r"]
    if chosen:
        assert after([LEFT, RIGHT])[1] == to[chosen.viewpoint]
    fresh = agent.start("Turn left twice.", "s", 0.0)
    assert fresh.step([BACK, Candidate("n", 0.3, 0, 1)], **VIEWS).probabilities == to["s"]
    with pytest.raises(wayword.InputError, match="neither where"):
        after([LEFT], "elsewhere")


def test_an_override_gives_the_logits_of_a_rollout_that_went_that_way(run, houses, monkeypatch):
    data, agent, logged = wayword.Dataset(houses), wayword.load(run), []
    episodes = data.episodes("val_unseen").select([0])

    def always_first(observation, memory, token):
        logits, memory = agent.policy(observation, memory, token)
        logged.append(softmax(logits[0, : 1 + observation.valid.sum()]))
        return np.eye(logits.shape[1])[[1]], memory

    wayword.evaluate(
        always_first, episodes, data.views(episodes.graph), protocols=["self-stop"], max_moves=4
    )
    monkeypatch.syspath_prepend(ROOT / "examples")
    scan, here = episodes.graph.places[episodes.reference.start[0]]
    building = __import__("step_by_hand").Building(houses, scan)
    journey = agent.start(episodes.instructions[0], here, episodes.heading[0])
    for expected in logged:
        decision = journey.step(building.candidates(here), captions=building.captions[here])
        assert [decision.stop_probability, *decision.probabilities] == pytest.approx(
            expected, abs=1e-4
        )
        journey.moved_to(here := building.candidates(here)[0].viewpoint)


def test_degrees_are_refused(run):
    agent = wayword.load(run)
    with pytest.raises(wayword.InputError, match="90, which looks like degrees"):
        agent.start("Exit the kitchen.", "s", 90)
    for candidate in Candidate("a", -45, 0, 1), Candidate("a", 0, 5, 1):
        with pytest.raises(wayword.InputError, match="looks like degrees"):
            agent.start("Exit the kitchen.", "s", 0).step([candidate], **VIEWS)
