"""Each agent and method learns. Every score here is in generated houses that training never saw."""

import shutil

import numpy as np
import pytest
from support import ROOT, entry, save, tiny, write_features

import wayword
from wayword.navigation.buildings.connectivity import read_graph
from wayword.navigation.buildings.rollout import Rules, rollout
from wayword.navigation.evaluation.runs import evaluate_run
from wayword.navigation.evaluation.settings import EvalSettings


def trained_scores(settings, folder, **options):
    wayword.train(settings, folder)
    return evaluate_run(folder, EvalSettings(split="val_unseen", **options))


def stops_when_told(run, houses, arrived):
    """The share of episodes in which the agent stops after three moves, given that token."""
    data, policy, stops = wayword.Dataset(houses), wayword.load(run).policy, []
    episodes = data.episodes("val_unseen")

    def told(seen, memory, token):
        is_time = seen.walk.step == 3
        logits, memory = policy(seen, memory, token * (not (is_time and arrived)))
        stops.extend(
            (logits[:, 0] > logits[:, 1:].max(1, where=seen.valid, initial=-99)) if is_time else ()
        )
        return logits, memory

    rollout(told, episodes, data.views(episodes.graph), Rules(max_moves=4))
    return np.mean(stops)


def gain_over_explorer(result, protocol="beacon-no-stop"):
    return result["protocols"][protocol]["sr"] - result["controls"]["explorer"][protocol]["sr"]


# Tokens are made and embedded alike for every agent, so one agent tries every method, and each
# other shows that its own way of taking a token in works. Muon needs a third of AdamW's updates.
QUICK = {"updates": 80, "optimiser": "muon", "learning_rate": 1.5e-2}


@pytest.mark.parametrize(
    ("agent", "method", "budget"),
    [
        *(("lstm", method, QUICK) for method in ("bc", "dense", "sparse")),
        ("lstm", "return", QUICK | {"updates": 140}),
        *(("vlnbert", method, QUICK) for method in ("return", "sparse")),
        ("mtvm", "sparse", {"updates": 250, "learning_rate": 5e-3}),
    ],
)
def test_each_agent_and_each_method_learns(houses, tmp_path, agent, method, budget):
    small = {"width": 32, "batch_size": 16, "logs": "noisy15"}
    settings = tiny(houses, agent=agent, method=method, **small | budget)
    start = {"return_start": "mean"} if method == "return" else {}
    assert gain_over_explorer(trained_scores(settings, tmp_path, **start)) > 25
    if method != "bc":
        # Cloning alone would pass that, so see that it learned the token too: 0 means STOP.
        told, untold = (stops_when_told(tmp_path, houses, arrived) for arrived in (True, False))
        assert told > untold + 0.2


@pytest.mark.parametrize("method", ["bc", "sparse"])
def test_the_example_agent_learns(houses, tmp_path, monkeypatch, method):
    monkeypatch.chdir(ROOT / "examples")
    small = {"width": 32, "batch_size": 16, "updates": 400, "learning_rate": 1e-2}
    settings = tiny(houses, agent="my_agent:MyAgent", method=method, logs="expert", **small)
    assert gain_over_explorer(trained_scores(settings, tmp_path)) > 15


def test_an_agent_reads_its_instructions(run):
    own, shuffled = (
        evaluate_run(run, EvalSettings(split="val_unseen", shuffle_instructions=shuffle))
        for shuffle in (False, True)
    )
    assert own["protocols"]["self-stop"]["sr"] > shuffled["protocols"]["self-stop"]["sr"] + 20


@pytest.fixture(scope="module")
def signposted(houses, tmp_path_factory):
    """Houses with one instruction, and one goal each. Only a signpost in the features shows it."""
    folder, rng = tmp_path_factory.mktemp("signposted"), np.random.default_rng(0)
    shutil.copytree(houses / "connectivity", folder / "connectivity")
    panoramas = {}
    for split in "train", "val_unseen":
        entries = []
        for scan in wayword.Dataset(houses).episodes(split).graph.scans:
            graph = read_graph(folder / "connectivity", [scan])
            goal = int(rng.integers(len(graph)))
            for start, place in enumerate(graph.places):
                route, panoramas[place] = graph.route(start, goal), rng.normal(0, 0.3, (36, 8))
                if len(route) > 1:
                    slot = np.argmax(graph.neighbour[start] == route[1])
                    panoramas[place][graph.candidates.view[start, slot], 0] += 2
                if 5 <= len(route) <= 10:
                    path = [graph.places[viewpoint][1] for viewpoint in route]
                    entries.append(
                        entry(f"{scan}{start}", path, heading=rng.uniform(0, 6)) | {"scan": scan}
                    )
        save(folder / f"R2R_{split}.json", entries)
    for name in "f.tsv", "f.hdf5":
        write_features(folder / "features" / name, panoramas)
    return folder


def test_an_agent_learns_from_image_features_in_both_formats(signposted, tmp_path):
    def settings(views, updates=120):
        small = {"updates": updates, "agent": "vlnbert", "learning_rate": 1e-2}
        return tiny(signposted, logs="expert", method="bc", views=views, **small)

    def success(views):
        scores = trained_scores(settings(views), tmp_path / views)
        return scores["protocols"]["beacon-no-stop"]["sr"]

    assert success("f.tsv") > 85
    assert success("none") < 55
    tsv, hdf5 = (
        wayword.train(settings(name, 3), tmp_path / f"short-{name}", device="cpu")
        for name in ("f.tsv", "f.hdf5")
    )
    assert tsv["weights_sha256"] == hdf5["weights_sha256"]


def test_stitch_learns_from_image_features(signposted, tmp_path):
    small = {"updates": 64, "learning_rate": 2e-2, "speaker": False}
    settings = tiny(signposted, logs="random", method="stitch", views="f.tsv", **small)
    assert trained_scores(settings, tmp_path)["protocols"]["beacon-no-stop"]["sr"] > 85
