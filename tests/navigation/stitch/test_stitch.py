"""`stitch` from end to end, in generated houses: what it learns, and what it never reads."""

import shutil
from itertools import pairwise

import numpy as np
import pytest
import torch
from support import ROOT, entry, names, read, save, tiny, write_data_folder

import wayword
from wayword import AgentPolicy, InputError, train
from wayword.common.runs.folder import RunFolder
from wayword.navigation.buildings.rollout import Rules, rollout
from wayword.navigation.evaluation.runs import evaluate_run, predict, setup_for_run
from wayword.navigation.evaluation.settings import EvalSettings
from wayword.navigation.stitch.augmentation import speaker_budget, speaker_episodes
from wayword.navigation.stitch.stitch import ROUND_UPDATES, Dagger
from wayword.navigation.training.inputs import gather_inputs
from wayword.navigation.training.learner import Learner
from wayword.navigation.training.settings import TrainSettings
from wayword.text.vocabulary import Vocabulary


def stitch(data, **changes):
    return tiny(data, **{"logs": "random", "method": "stitch", "speaker": False} | changes)


def predictions(run, data, out):
    predict(run, EvalSettings(split="val_unseen", data=data), out)
    return {row["instr_id"]: [v for v, *_ in row["trajectory"]] for row in read(out)}


@pytest.fixture(scope="module")
def stitched(houses, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "stitched"
    train(stitch(houses, updates=96, width=32, batch_size=16, learning_rate=1e-2), folder)
    return folder


def test_it_learns_from_random_walks_to_follow_the_words_and_to_stop(stitched):
    own, shuffled = (
        evaluate_run(stitched, EvalSettings(split="val_unseen", shuffle_instructions=shuffle))
        for shuffle in (False, True)
    )
    assert own["protocols"]["self-stop"]["sr"] > 60
    assert own["protocols"]["self-stop"]["sr"] > shuffled["protocols"]["self-stop"]["sr"] + 20


@pytest.mark.parametrize("agent", ["vlnbert", "mtvm", "my_agent:MyAgent"])
def test_other_agents_learn_from_it_to_find_a_goal_and_stop_there(tmp_path, monkeypatch, agent):
    monkeypatch.chdir(ROOT / "examples")
    told = {"abde": "Left.", "abcf": "On."}
    entries = [entry(n, path, [text] * 6) for n, (path, text) in enumerate(told.items())]
    data = write_data_folder(tmp_path / "data", entries, split="train")
    train(
        stitch(data, agent=agent, updates=64, learning_rate=1e-2, dropout=0.0, mirror=False),
        tmp_path / "run",
    )
    scores = evaluate_run(tmp_path / "run", EvalSettings(split="train"))["protocols"]["self-stop"]
    assert scores["sr"] == 100  # Only the words tell the two goals apart.


def test_the_weights_are_the_same_without_the_map_and_the_reference_paths(
    houses, tmp_path, monkeypatch
):
    log = wayword.make_log(wayword.Dataset(houses).episodes("train"), "random")
    wayword.write_log(log, tmp_path / "log.parquet")
    shutil.copytree(houses / "captions", tmp_path / "bare/captions")
    bare = train(
        stitch(tmp_path / "bare", logs=tmp_path / "log.parquet", speaker=True),
        tmp_path / "a",
        device="cpu",
    )
    monkeypatch.setenv(
        "WAYWORD_CACHE", str(tmp_path / "empty")
    )  # So that a new speaker is trained.
    whole = train(stitch(houses, speaker=True), tmp_path / "b", device="cpu")
    assert bare["weights_sha256"] == whole["weights_sha256"]


def test_predictions_need_no_goals_and_nothing_of_unvisited_viewpoints(stitched, houses, tmp_path):
    data, split = shutil.copytree(houses, tmp_path / "data"), "R2R_val_unseen.json"
    # One instruction in each house, so that most of the house stays unvisited.
    entries = {path["scan"]: path for path in read(houses / split)}.values()
    entries = [path | {"instructions": path["instructions"][:1]} for path in entries]
    save(data / split, entries)
    before = predictions(stitched, data, tmp_path / "before.json")
    assert min(map(len, before.values())) > 2

    save(data / split, [path | {"path": path["path"][:1]} for path in entries])
    for path in entries:
        visited, scan = before[f"{path['path_id']}_0"], path["scan"]
        captions = read(data / f"captions/{scan}.json")
        assert len(captions) > len(visited) + 5
        kept = {name: texts if name in visited else [""] * 8 for name, texts in captions.items()}
        save(data / f"captions/{scan}.json", kept)
        nodes = read(data / f"connectivity/{scan}_connectivity.json")
        for node in (node for node in nodes if node["image_id"] not in visited):
            ends = zip(nodes, node["unobstructed"], strict=True)
            node["unobstructed"] = [is_open and end["image_id"] in visited for end, is_open in ends]
        save(data / f"connectivity/{scan}_connectivity.json", nodes)
    edges = [len(wayword.Dataset(d).episodes("val_unseen").graph.edges) for d in (data, houses)]
    assert edges[0] < edges[1] / 2
    assert predictions(stitched, data, tmp_path / "after.json") == before


def test_stepping_by_hand_reproduces_predict_even_when_it_turns_back(
    stitched, houses, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(ROOT / "examples")
    from step_by_hand import Building, follow

    # Instructions for other paths lead it astray.
    data, entries = shutil.copytree(houses, tmp_path / "data"), read(houses / "R2R_val_unseen.json")
    entries = [a | {"instructions": b["instructions"]} for a, b in pairwise(entries)]
    save(data / "R2R_val_unseen.json", entries)
    expected, agent = predictions(stitched, data, tmp_path / "p.json"), wayword.load(stitched)
    paths = {f"{path['path_id']}_0": path for path in entries}
    longest = sorted(paths, key=lambda name: len(expected[name]))[-8:]
    assert any(len(set(expected[name])) < len(expected[name]) for name in longest)
    for name in longest:
        start = paths[name]["instructions"][0], paths[name]["path"][0], paths[name]["heading"]
        assert follow(agent, Building(houses, paths[name]["scan"]), *start) == expected[name]
    assert agent.start("Exit the kitchen.", "here", 0.0).step([], captions=[""] * 8).stop


def test_a_run_stopped_within_a_round_and_between_two_resumes_exactly(
    houses, tmp_path, monkeypatch
):
    settings = stitch(houses, updates=ROUND_UPDATES + 3, batch_size=4, speaker=True, members=2)
    unbroken = train(settings, tmp_path / "whole", device="cpu")
    original, calls = Learner.update, iter(range(1, 99))

    def failing(*arguments):
        if next(calls) in (5, ROUND_UPDATES + 2):
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(Learner, "update", failing)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train(settings, tmp_path / "broken", device="cpu", checkpoint_seconds=0)
    resumed = train(settings, tmp_path / "broken", device="cpu")
    assert resumed | {"seconds": 0} == unbroken | {"seconds": 0}


def test_goals_out_of_reach_are_counted_and_too_many_are_refused(houses, tmp_path, cli):
    summary = train(stitch(houses, fraction=0.2, views="none", updates=1), tmp_path / "run")
    assert 0 < summary["unreachable_goals"] < summary["episodes"] / 2
    flags = "--logs", "random", "--method", "stitch", "--fraction", 0.01, "--out", tmp_path / "few"
    result = cli("nav", "train", "--data", houses, *flags)
    assert (result.code, (tmp_path / "few").exists()) == (2, False)
    assert "% of its starts" in result.err


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": "bc", "own_rollouts": 0.5}, "a setting of the method stitch"),
        ({"method": "bc", "speaker": True}, "a setting of the method stitch"),
        ({"speaker": True, "tokenizer": "bert"}, "needs --tokenizer words"),
        ({"own_rollouts": 1.5}, "from 0 to 1"),
        ({"agent": "lstm", "memory": True}, "a setting of the agent scout"),
        (
            {"agent": "mtvm", "word_vectors": ROOT / "tests/stored/encoder"},
            "a setting of the agent scout",
        ),
        ({"optimiser": "sgd"}, "unknown optimiser"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(changes, message, houses, tmp_path):
    with pytest.raises(InputError, match=message):
        train(stitch(houses, **changes), tmp_path / "run")


def test_a_speaker_learns_to_describe_new_routes_on_the_logged_map(tmp_path):
    told = {"abde": "Turn", "edba": "Turn", "abcf": "On"}
    entries = [entry(n, path, [text] * 9) for n, (path, text) in enumerate(told.items())]
    data = write_data_folder(tmp_path, entries, split="train")
    inputs = gather_inputs(
        stitch(data, speaker=True, updates=80, views="none"), RunFolder(data / "run")
    )
    given = inputs.views, inputs.vocabulary, inputs.settings, torch.device("cpu")
    new = speaker_episodes(inputs.stitched, *given)
    routes = [names(new.graph, new.reference.row(row)) for row in range(len(new))]
    assert (len(new), set(routes)) == (5 * 27, {*told, "fcba", "cbde", "edbc", "dbcf", "fcbd"})
    # New routes start facing any way, where the logged ones all faced one way.
    turns = np.array([text.startswith("turn") for text in new.instructions])
    assert turns[np.equal(routes, "abde")].mean() > turns[np.equal(routes, "abcf")].mean() + 0.4


@pytest.mark.parametrize(
    ("instructions", "words", "budget"),
    [(14_009, 30, (1532, 70_045)), (233_532, 50, (1093, 50_000)), (233_532, 100, (546, 25_000))],
)
def test_the_speakers_budget_stops_growing_at_half_a_million_words(instructions, words, budget):
    settings = TrainSettings(data="unread", logs="random", method="stitch").completed()
    text = " ".join(["go"] * (words - 1))  # [CLS] counts as a word.
    assert speaker_budget([text] * instructions, Vocabulary(), settings) == budget


def test_a_speakers_episodes_fill_their_share_until_the_last_tenth(houses, tmp_path):
    inputs = gather_inputs(
        stitch(houses, speaker=True, updates=10 * ROUND_UPDATES, batch_size=5), RunFolder(tmp_path)
    )
    known, policy = inputs.stitched, AgentPolicy(None, inputs.vocabulary, "stitch")
    dagger = Dagger(known, inputs.views, policy, inputs.settings, known)
    rounds = np.array([dagger.round_episodes(number) for number in range(10)])
    assert (rounds >= len(known)).sum(axis=1).tolist() == [48] * 9 + [0]
    assert len(np.unique(rounds)) == rounds.size


def test_impatience_raises_only_stop_and_only_after_the_usual_moves(stitched, houses):
    trained, logits = wayword.load(stitched).trained, {0.0: [], 0.5: []}
    for impatience, seen in logits.items():
        trial = setup_for_run(trained, EvalSettings(split="val_unseen", impatience=impatience))

        def watched(*arguments, trial=trial, seen=seen):
            seen.append((answer := trial.policy(*arguments))[0][0].copy())
            return answer

        rules = Rules("beacon-no-stop", radius=1e-6, max_moves=trained.usual_moves + 3)
        rollout(watched, trial.episodes.with_shuffled_instructions(), trial.views, rules, 10**4)
    added = np.subtract(logits[0.5], logits[0.0])
    assert added[:, 0] == pytest.approx([0] * (trained.usual_moves + 1) + [0.5, 1])
    assert not added[:, 1:].any()
    scored = evaluate_run(stitched, EvalSettings(split="val_unseen", impatience=0.5))
    assert scored["impatience"] == 0.5
