import shutil

import numpy as np
import pytest
from support import POINTS, ROOT, entry, read, tiny, write_data_folder, write_features

import wayword
from wayword import Candidate, InputError
from wayword.navigation.evaluation.runs import predict
from wayword.navigation.evaluation.settings import EvalSettings

AHEAD = [Candidate("door", 0.0, 0.0, 2.0), Candidate("hall", 1.6, 0.0, 3.0)]
CAPTIONS = ["a door to a kitchen"] + ["a wall"] * 7


def test_stepping_a_run_by_hand_reproduces_predict(run, houses, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    from step_by_hand import Building, follow

    predict(run, EvalSettings(split="val_unseen"), tmp_path / "p.json")
    expected = {
        row["instr_id"]: [v for v, *_ in row["trajectory"]] for row in read(tmp_path / "p.json")
    }
    agent = wayword.load(run)
    for path in read(houses / "R2R_val_unseen.json"):
        start = path["instructions"][1], path["path"][0], path["heading"]
        assert (
            follow(agent, Building(houses, path["scan"]), *start)
            == expected[f"{path['path_id']}_1"]
        )
    assert len({len(walk) for walk in expected.values()}) > 3


def test_a_moved_run_with_features_steps_by_hand_after_its_data_is_gone(tmp_path):
    data, rng = (
        write_data_folder(tmp_path / "data", [entry(1, "bde")], split="train"),
        np.random.default_rng(0),
    )
    panoramas = {("s", name): rng.normal(size=(36, 4)) for name in POINTS}
    write_features(data / "features/f.tsv", panoramas)
    wayword.train(tiny(data, views="f.tsv"), tmp_path / "run")
    dataset, seen = wayword.Dataset(data), []
    episodes, agent = dataset.episodes("train"), wayword.load(tmp_path / "run")

    def recording(*given):
        seen.append(agent.policy(*given))
        return seen[-1]

    wayword.evaluate(recording, episodes, dataset.views(episodes.graph, "f.tsv"))
    shutil.rmtree(data)
    (tmp_path / "run").rename(tmp_path / "moved")
    around = [Candidate(v, np.radians(h), 0, 2) for v, h in [("a", 270), ("c", 90), ("d", 0)]]
    with pytest.warns(wayword.InputWarning, match="does not know"):
        journey = wayword.load(tmp_path / "moved").start("walk on", "b", 0.0)
    decision = journey.step(around, features=panoramas["s", "b"])
    odds = np.exp(seen[0][0][0])
    assert [decision.stop_probability, *decision.probabilities] == pytest.approx(
        odds / odds.sum(), abs=1e-5
    )


def test_a_decision_is_the_likeliest_action_whatever_the_order(run):
    def decide(candidates):
        journey = wayword.load(run).start(
            "Leave the gym. Go straight into the kitchen. Stop by the stove.", "here", 0.0
        )
        return journey.step(candidates, captions=CAPTIONS)

    one, other = decide(AHEAD), decide(AHEAD[::-1])
    assert sum(one.probabilities) + one.stop_probability == pytest.approx(1)
    likeliest = np.argmax([one.stop_probability, *one.probabilities])
    assert one.candidate is other.candidate is [None, *AHEAD][likeliest]
    assert one.probabilities == pytest.approx(other.probabilities[::-1], abs=1e-6)


def test_with_nowhere_to_go_the_agent_stops_for_good(run):
    with pytest.warns(wayword.InputWarning, match="is empty"):
        journey = wayword.load(run).start("", "here", 0.0)
    decision = journey.step([], captions=CAPTIONS)
    assert (decision.stop, decision.probabilities, decision.stop_probability) == (True, (), 1)
    with pytest.raises(InputError, match="has stopped"):
        journey.step(AHEAD, captions=CAPTIONS)


@pytest.mark.parametrize(
    ("candidates", "views", "message"),
    [
        (AHEAD, {}, "give 8 strings"),
        (AHEAD, {"captions": "12345678"}, "give 8 strings"),
        (AHEAD, {"captions": CAPTIONS, "features": np.zeros((36, 4))}, "not trained on image"),
        ([Candidate("x", np.nan, 0, 1)], {"captions": CAPTIONS}, "finite heading"),
    ],
)
def test_a_bad_step_is_named(run, candidates, views, message):
    with pytest.raises(InputError, match=message):
        wayword.load(run).start("Stop.", "here", 0.0).step(candidates, **views)


def test_a_loaded_policy_refuses_to_run_blind_or_on_another_graphs_views(run, houses):
    data, policy = wayword.Dataset(houses), wayword.load(run).policy
    unseen = data.episodes("val_unseen")
    with pytest.raises(InputError, match="trained on captions, but given no views"):
        wayword.evaluate(policy, unseen)
    with pytest.raises(InputError, match="another graph"):
        wayword.evaluate(policy, unseen, data.views(data.episodes("train").graph))
