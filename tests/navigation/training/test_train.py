import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import POINTS, entry, read, save, tiny, write_data_folder, write_features

import wayword
from wayword import InputError, InputWarning, train
from wayword.common.torch.checkpoint import load_checkpoint
from wayword.navigation.evaluation.runs import evaluate_run
from wayword.navigation.evaluation.settings import EvalSettings
from wayword.navigation.training.learner import Learner

# A word that the log has only once is not learned.
FEW_WORDS = pytest.mark.filterwarnings("ignore:.*words that the agent does not know")

# `os._exit` skips all clean-up, as a kill does.
KILLED_AT_A_ROW_OF_METRICS = """
import json, os, sys, wayword
settings = wayword.TrainSettings.from_json(json.loads(sys.argv[1]))
kill = lambda row: os._exit(9)
wayword.train(settings, sys.argv[2], device="cpu", checkpoint_seconds=0, callback=kill)
"""


def command(settings, out):
    flags = {k: v for k, v in settings.to_json().items() if v is not None and v is not False}
    words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    return [sys.executable, "-m", "wayword", "nav", "train", *words, f"--out={out}", "--device=cpu"]


def saved_update(folder):
    file = folder / "checkpoint.safetensors"
    return load_checkpoint(file, only=[]).state["update"] if file.exists() else 0


def fail_at(monkeypatch, update, error):
    original, calls = Learner.update, iter(range(1, 10**6))

    def failing(*arguments):
        if next(calls) == update:
            raise error
        return original(*arguments)

    monkeypatch.setattr(Learner, "update", failing)


def test_a_run_killed_twice_ends_with_the_weights_of_an_unbroken_one(houses, tmp_path):
    settings, out = tiny(houses, updates=105), tmp_path / "killed"
    for update in 50, 100:
        words = json.dumps(settings.to_json()), str(out)
        killed = subprocess.run([sys.executable, "-c", KILLED_AT_A_ROW_OF_METRICS, *words])
        assert (killed.returncode, saved_update(out)) == (9, update)
    resumed, unbroken = (
        train(settings, folder, device="cpu") for folder in (out, tmp_path / "whole")
    )
    assert resumed["weights_sha256"] == unbroken["weights_sha256"]
    assert (out / "metrics.jsonl").read_text() == (tmp_path / "whole/metrics.jsonl").read_text()
    assert {f.name for f in out.iterdir()} == {f.name for f in (tmp_path / "whole").iterdir()}


@pytest.mark.parametrize("agent", ["vlnbert", "mtvm"])
def test_an_interrupted_run_resumes_exactly(houses, tmp_path, monkeypatch, agent):
    settings = tiny(houses, agent=agent, updates=6, select_on="val_seen", select_every=2)
    unbroken = train(settings, tmp_path / "whole", device="cpu")
    fail_at(monkeypatch, 4, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        train(settings, tmp_path / "broken", device="cpu", checkpoint_seconds=0)
    with pytest.warns(InputWarning, match="not finished"):
        assert "unfinished at update 3 of 6" in wayword.load(tmp_path / "broken").trained.checkpoint
    resumed = train(settings, tmp_path / "broken", device="cpu")
    assert resumed | {"seconds": 0} == unbroken | {"seconds": 0}


def test_ctrl_c_lets_the_update_finish_and_saves_it(houses, tmp_path, monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    original, calls = Learner.update, iter(range(1, 9))

    def interrupted(*arguments):
        if next(calls) == 3:
            signal.raise_signal(signal.SIGINT)
        return original(*arguments)

    monkeypatch.setattr(Learner, "update", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(tiny(houses), tmp_path, checkpoint_seconds=999)
    assert saved_update(tmp_path) == 3
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files with setrlimit")
def test_a_disk_that_fills_leaves_the_last_checkpoint_whole(houses, tmp_path, monkeypatch):
    import resource

    settings = tiny(houses)
    fail_at(monkeypatch, 3, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        train(settings, tmp_path, checkpoint_seconds=0)
    before = (tmp_path / "checkpoint.safetensors").read_bytes()
    limit = (len(before) // 2,) * 2
    result = subprocess.run(
        command(settings, tmp_path),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, "Traceback" in result.stderr) == (2, False)
    assert "checkpoint.safetensors: cannot be written" in result.stderr
    assert (tmp_path / "checkpoint.safetensors").read_bytes() == before


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_good_weights(houses, tmp_path):
    with pytest.raises(InputError, match="not finite at update"):
        train(tiny(houses, learning_rate=1e20, updates=40), tmp_path, checkpoint_seconds=0)
    weights = load_checkpoint(tmp_path / "checkpoint.safetensors").groups["model"]
    assert all(weight.isfinite().all() for weight in weights.values())


def test_training_reads_the_log_and_the_views_and_never_the_map(houses, tmp_path):
    log = wayword.make_log(wayword.Dataset(houses).episodes("train"), "noisy30")
    wayword.write_log(log, tmp_path / "log.parquet")
    shutil.copytree(houses / "captions", tmp_path / "bare/captions")
    bare = train(tiny(tmp_path / "bare", logs=tmp_path / "log.parquet"), tmp_path / "a")
    assert bare["weights_sha256"] == train(tiny(houses), tmp_path / "b")["weights_sha256"]


def test_the_seed_changes_the_weights_and_never_the_log(houses, tmp_path):
    weights = {train(tiny(houses, seed=s), tmp_path / str(s))["weights_sha256"] for s in (0, 1)}
    assert len(weights) == 2
    assert read(tmp_path / "0/config.json")["data"] == read(tmp_path / "1/config.json")["data"]


def test_a_finished_run_is_neither_repeated_nor_overwritten(houses, tmp_path, monkeypatch):
    summary = train(tiny(houses), tmp_path)
    fail_at(monkeypatch, 1, AssertionError)
    assert train(tiny(houses), tmp_path) == summary
    with pytest.raises(InputError, match="method is 'sparse' there and 'bc' here"):
        train(tiny(houses, method="bc"), tmp_path)
    with pytest.raises(InputError, match="its logs input differs"):
        train(tiny(houses, logs="expert"), tmp_path)


def test_training_and_loading_leave_the_callers_torch_state_alone(houses, tmp_path):
    state = torch.get_rng_state()
    train(tiny(houses), tmp_path, threads=2)
    wayword.load(tmp_path)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == 1


def test_held_out_buildings_and_fractions_shrink_the_log(houses, tmp_path):
    assert train(tiny(houses, holdout=2, fraction=0.5), tmp_path)["episodes"] == 8 * 120 // 2
    result = evaluate_run(tmp_path, EvalSettings(split="holdout"))
    assert (result["protocols"]["self-stop"]["episodes"], result["checkpoint"]) == (240, "last")


def test_a_selected_checkpoint_is_the_best_and_its_score_says_so(houses, tmp_path):
    train(tiny(houses, select_on="val_unseen", updates=8, select_every=2), tmp_path)
    rows = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    best = max(rows, key=lambda row: row["sr"])
    result = evaluate_run(tmp_path, EvalSettings(split="val_unseen"))
    assert result["checkpoint"] == f"best on val_unseen, update {best['update']}"
    assert result["protocols"]["beacon"]["sr"] == best["sr"]


def test_init_starts_from_the_weights_and_counts_and_learns_new_words(run, houses, tmp_path):
    data = shutil.copytree(houses, tmp_path / "data")
    text = (data / "R2R_train.json").read_text().replace("Stop", "Halt").replace("Exit", "Quit")
    (data / "R2R_train.json").write_text(text)
    settings = replace(tiny(data, init=run, learning_rate=1e-9), width=None)
    assert train(settings, tmp_path / "tuned")["unseen_words"] == 2
    old, new = wayword.load(run).trained, wayword.load(tmp_path / "tuned").trained
    assert new.vocabulary.words == (*old.vocabulary.words, "halt", "quit")
    for name, weight in old.agent.state_dict().items():
        torch.testing.assert_close(new.agent.state_dict()[name][: len(weight)], weight)
    with pytest.raises(InputError, match="its agent is lstm"):
        train(replace(settings, agent="mtvm"), tmp_path / "other")
    with pytest.raises(InputError, match="trained on captions, but given no views"):
        train(replace(settings, views="none"), tmp_path / "other")


@FEW_WORDS
def test_a_run_says_when_its_views_have_changed(tmp_path):
    data = write_data_folder(tmp_path / "data", [entry(1, "abcf")], split="train")

    def features(name, width=4, value=0.0, viewpoints=POINTS):
        panoramas = {("s", v): np.full((36, width), value) for v in viewpoints}
        return str(write_features(tmp_path / name, panoramas))

    def score(views):
        return evaluate_run(tmp_path / "run", EvalSettings(split="train", views=views))

    with pytest.raises(InputError, match="no features for the viewpoint c"):
        train(tiny(data, views=features("part.tsv", viewpoints="ab")), tmp_path / "run")
    assert not (tmp_path / "run").exists()
    train(tiny(data, views=features("f.tsv")), tmp_path / "run")
    assert score(features("f.hdf5")) == score(None)
    with pytest.warns(InputWarning, match="another fingerprint"):
        score(features("again.tsv", value=1.0))
    with pytest.raises(InputError, match="features 4 wide, but given image features 6 wide"):
        score(features("wide.tsv", width=6))
    with pytest.raises(InputError, match="features 4 wide, but given captions"):
        score("captions")


@FEW_WORDS
def test_the_real_rxr_sample_trains_and_scores(real, tmp_path):
    shutil.copyfile(real / "rxr-sample/rxr_train_guide.jsonl", tmp_path / "rxr_train_guide.jsonl")
    scans = {
        json.loads(line)["scan"]
        for line in (tmp_path / "rxr_train_guide.jsonl").read_bytes().splitlines()
    }
    for scan in scans:
        for name in f"connectivity/{scan}_connectivity.json", f"captions/{scan}.json":
            save(tmp_path / name, read(real / "r2r" / name))
    for language, count in (None, 2), ("en", 1):
        settings = tiny(
            tmp_path, logs="expert", method="bc", updates=60, language=language, learning_rate=1e-2
        )
        train(settings, tmp_path / str(language))
        scores = evaluate_run(tmp_path / str(language), EvalSettings(split="train"))["protocols"]
        assert (scores["self-stop"]["episodes"], scores["self-stop"]["ndtw"]) == (count, 100)


def test_features_that_cannot_serve_an_evaluation_are_found_before_training(houses, tmp_path):
    def features(*splits, without=0):
        places = [
            place
            for split in splits
            for place in wayword.Dataset(houses).episodes(split).graph.places
        ]
        panoramas = dict.fromkeys(places[: len(places) - without], np.zeros((36, 1)))
        return write_features(tmp_path / f"{len(panoramas)}.tsv", panoramas)

    with pytest.raises(InputError, match="no features for the viewpoint"):
        train(
            tiny(houses, views=features("train", "test", "val_unseen", without=1)), tmp_path / "run"
        )
    with pytest.warns(InputWarning, match="cannot be used on test: it lacks the buildings"):
        train(tiny(houses, views=features("train", "val_unseen")), tmp_path / "run")


@FEW_WORDS
def test_a_feature_width_does_not_let_in_another_models_features(tmp_path):
    data = write_data_folder(tmp_path / "data", [entry(1, "abcf")], split="train")
    for width in 8, 20:
        write_features(
            data / f"features/{width}.tsv", {("s", v): np.ones((36, width)) for v in POINTS}
        )
    train(tiny(data, views="8.tsv", feature_width=4), tmp_path / "run")
    assert evaluate_run(tmp_path / "run", EvalSettings(split="train"))["protocols"]
    with pytest.raises(InputError, match="given image features 20 wide"):
        evaluate_run(tmp_path / "run", EvalSettings(split="train", views="20.tsv"))


@FEW_WORDS
def test_a_run_keeps_its_dataset_and_notices_new_captions_in_another_folder(tmp_path):
    data = write_data_folder(tmp_path / "data", [entry(1, "abcf")], split="train")
    save(data / "R4R_train.json", [entry(2, "abde")])
    train(tiny(data, dataset="r4r"), tmp_path / "run")
    moved = EvalSettings(split="train", data=data.rename(tmp_path / "moved"))
    assert evaluate_run(tmp_path / "run", moved)["file"] == "R4R_train.json"
    save(moved.data / "captions/s.json", {name: ["new"] * 8 for name in POINTS})
    with pytest.warns(InputWarning, match="captions of s"):
        evaluate_run(tmp_path / "run", moved)


@pytest.mark.parametrize("wrong", [{"seed": "1"}, {"updates": 1e3}, {"cues": "false"}])
def test_a_setting_of_the_wrong_type_is_refused(houses, wrong):
    with pytest.raises(InputError, match=f"{next(iter(wrong))} must be"):
        tiny(houses, **wrong)


def test_numpys_numbers_are_stored_as_plain_ones(houses):
    given = tiny(houses, seed=np.int64(1), cues=np.True_, mirror=0)
    plain = tiny(houses, seed=1, cues=True, mirror=False)
    assert json.dumps(given.to_json()) == json.dumps(plain.to_json())


def test_init_does_not_override_a_request_for_one_member(run, houses, tmp_path):
    train(tiny(houses, members=2), tmp_path / "pair")
    with pytest.raises(InputError, match="its members is 2"):
        train(tiny(houses, init=tmp_path / "pair", members=1), tmp_path / "one")
    train(tiny(houses, init=run, width=None, members=1), tmp_path / "same")
    assert wayword.load(tmp_path / "same").trained.settings.members is None
