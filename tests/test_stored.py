"""Files of every released format still open, and mean what they meant. Never regenerate them."""

import shutil
from dataclasses import replace

import pytest
from support import ROOT, entry, read, write_data_folder

import wayword
from wayword import Candidate, TrainSettings
from wayword.experiments.plan import plan
from wayword.experiments.study import read_study

STORED = ROOT / "tests/stored"
EXPECTED = read(STORED / "expected.json")


def test_a_log():
    log = wayword.read_log(STORED / "log-1.parquet")
    assert log.ids == ("1_0", "1_1", "2_0")
    assert log.actions.tolist() == [[1, 2, 2, 0], [1, 2, 2, 0], [1, 3, 2, 0]]
    assert log.fingerprint == read(STORED / "run-1-lstm/config.json")["data"]["logs"]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_run_gives_the_same_probabilities(name):
    journey = wayword.load(STORED / name).start("Turn left twice.", "a", 0.0)
    for place in range(2):
        ahead = [Candidate(place, 1.0, 0.1, 2.0), Candidate("a", 3.0, 0.0, 2.0)]
        decision = journey.step(ahead, captions=["b sector"] + [""] * 7)
    assert [decision.stop_probability, *decision.probabilities] == pytest.approx(
        EXPECTED[name], rel=1e-3
    )


@pytest.mark.parametrize("name", ["run-1-lstm", "run-1-scout"])
def test_a_run_resumes(tmp_path, name):
    run = shutil.copytree(STORED / name, tmp_path / "run")
    expected = read(run / "summary.json")["weights_sha256"]
    (run / "summary.json").unlink()
    data = write_data_folder(tmp_path / "data", [])
    inputs = {"data": data, "logs": STORED / "log-1.parquet"}
    settings = TrainSettings(**read(run / "config.json")["settings"] | inputs)
    with pytest.raises(wayword.InputError, match="members is None there and 2 here"):
        wayword.train(replace(settings, members=2), run)  # A setting that is newer than the run.
    assert wayword.train(settings, run)["weights_sha256"] == expected


def test_an_imported_folder(tmp_path):
    shutil.copy(
        STORED / "rebuilt-1.json", write_data_folder(tmp_path, [entry(1, "ab")]) / "rebuilt.json"
    )
    episodes = wayword.Dataset(tmp_path).episodes("val")
    assert (episodes.is_rebuilt, episodes.max_moves) == (True, 15)


def test_an_imported_folder_that_lists_its_edges():
    episodes = wayword.Dataset(STORED / "rebuilt-2").episodes("train")
    assert (episodes.is_rebuilt, episodes.max_moves) == (True, 15)
    assert episodes.graph.edges.tolist() == [[0, 1], [1, 0], [1, 2], [2, 1]]
    assert episodes.reference.metres(episodes.graph).tolist() == [7]


def test_a_shaping_run_gives_the_same_outputs_and_resumes(tmp_path):
    run = shutil.copytree(STORED / "run-1-shaping", tmp_path / "run")
    network = wayword.load(run).network
    outputs = network.predict(network.preprocessor.encode(3))[0]
    assert outputs == pytest.approx([-1.49752, 4.15983, -5.38791, 2.90902, 1.08609], rel=1e-3)
    expected = read(run / "summary.json")
    (run / "summary.json").unlink()
    resumed = wayword.train(wayword.ShapeSettings(**read(run / "config.json")["settings"]), run)
    assert all(resumed[key] == expected[key] for key in ("weights_sha256", "auc", "wins"))


def test_an_audit_replays_with_a_stored_win_as_its_demonstration():
    files = {"replay": STORED / "audit-1.json", "demos": STORED / "run-1-shaping/win.json"}
    assert wayword.audit_reward("toys:Corridor", "toys:rightwards", **files).verdict == "fail"


def test_a_matcher_gives_the_same_scores_and_resumes(tmp_path, monkeypatch):
    pytest.importorskip("transformers", "5", "the stored encoder was saved by transformers 5")
    monkeypatch.chdir(STORED)
    env = wayword.make_env("montezuma/a2", sticky=False)
    env = wayword.add_reward(env, "run-1-matcher", task="task-1.toml", pay="repeat")
    env.reset(seed=0)
    paid = [env.step(5)[1] for _ in range(12)][3::4]
    assert paid == pytest.approx(read(STORED / "expected-matcher.json"), abs=5e-3)
    run = shutil.copytree("run-1-matcher", tmp_path / "run")
    expected = read(run / "summary.json")["weights_sha256"]
    (run / "summary.json").unlink()
    settings = wayword.MatcherSettings(**read(run / "config.json")["settings"])
    assert wayword.train(settings, run)["weights_sha256"] == expected


def test_a_study_is_finished_by_its_summaries_and_reported_from_its_manifest(tmp_path):
    table = wayword.run_study(STORED / "study-1.toml", STORED / "study-1", dry_run=True).table
    assert table.splitlines()[2].startswith("| none | 1 | 18 | 0.")
    shutil.copytree(STORED / "study-1/studies", tmp_path / "stopped/studies")
    (run,) = plan(read_study(STORED / "study-1.toml"), tmp_path / "stopped")
    assert (STORED / "study-1" / run.summary.path.name).is_file()  # A stopped run keeps its name.
    wayword.write_report(STORED / "study-1", out=tmp_path)
    assert (tmp_path / "report-tables/study-1-results.md").read_text("utf-8") == table + "\n"


def test_an_export_is_written_as_it_was(tmp_path, cli):
    assert cli("nav", "export", STORED / "log-1.parquet", "--out", tmp_path / "log.json").code == 0
    assert read(tmp_path / "log.json") == read(STORED / "export-1.json")
