"""Training a matcher, testing it, and using it as a reward."""

import json
import shutil

import numpy as np
import pytest
import torch
from made_pairs import GAMES, write_encoder, write_pairs
from PIL import Image
from support import read

import wayword
from wayword import InputError, MatcherSettings
from wayword.common.torch.checkpoint import as_tensors
from wayword.envs.montezuma.things import Box
from wayword.rewards.matcher.autoencoder import FrameEncoder, pretrained_encoder
from wayword.rewards.matcher.detector import Detector, detection_scores, trained_detector
from wayword.rewards.matcher.encoder import Encoder
from wayword.rewards.matcher.evaluation import evaluate_matcher
from wayword.rewards.matcher.fitting import Fitter
from wayword.rewards.matcher.objects import object_features
from wayword.rewards.matcher.pictures import downsample
from wayword.rewards.matcher.recorded import Recording
from wayword.rewards.matcher.sentences import SentenceVectors
from wayword.rewards.matcher.settings import MatcherEvalSettings
from wayword.rewards.matcher.trained import load_matcher

SMALL = {"updates": 3, "width": 16, "members": 1, "batch_size": 8, "vision_updates": 2}
CPU = torch.device("cpu")


def small(pairs, encoder, **changes):
    """Small settings, without those that such a run would refuse as unused."""
    sizes = SMALL | GAMES | {"episodes": 60}
    has_frames = pairs == "emulator" or (pairs / "frames").is_dir()
    unused = MatcherSettings.unused({"pairs": pairs, "frames": has_frames} | changes)
    sizes = {name: value for name, value in sizes.items() if name not in unused}
    return MatcherSettings(pairs=pairs, encoder=encoder, **sizes | changes)


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    return write_pairs(tmp_path_factory.mktemp("data") / "pairs")


def test_it_learns_the_words_and_their_order(pairs, encoder, tmp_path, cli):
    run, learning = tmp_path / "run", {"width": 32, "batch_size": 32, "learning_rate": 1e-2}
    wayword.train(small(pairs, encoder, updates=250, dropout=0, **learning), run, device="cpu")
    result = cli("matcher", "eval", run, "--json")
    found = json.loads(result.out)["negatives"]
    assert list(found) == ["random", "verb", "object", "reversed"]
    assert min(found[kind]["balanced_accuracy"] for kind in ("random", "verb")) > 80
    assert found["reversed"]["false_accepted"] < 30
    assert found["object"]["balanced_accuracy"] < 65  # Actions do not show the object.
    assert (run / "scores-test.png").is_file()

    def score_of(*actions):
        matcher, taken = load_matcher(run), np.repeat([actions], 19, axis=1)
        return matcher.score(np.zeros((1, 0)), taken, ["go up then jump near the rope"])[0, 0]

    assert score_of(2, 1) > 0.5 > max(score_of(1, 2), score_of(3, 4))
    with pytest.raises(InputError, match="its task must be a room"):
        wayword.add_reward(wayword.make_env("toys:Counter"), run, instruction="jump")
    assert cli("report", run).code == 0
    assert "balanced accuracy" in (run / "report.html").read_text("utf-8")


@pytest.mark.parametrize("control", ["text-only", "clip-only"])
def test_a_control_is_no_better_than_guessing_on_near_misses_whatever_it_learns(
    encoder, tmp_path, control
):
    wayword.train(small("emulator", encoder, frames=False, control=control), tmp_path)
    for true, false in map(
        evaluate_matcher(tmp_path, MatcherEvalSettings()).scores.get, ("verb", "object")
    ):
        assert np.ptp(true) > 0
        assert sorted(true) == sorted(false)


def test_a_stopped_run_resumes_exactly_with_or_without_the_cache(encoder, tmp_path, monkeypatch):
    settings = small("emulator", encoder, updates=4, members=2, actions=True)
    unbroken = wayword.train(settings, tmp_path / "whole", device="cpu")
    original = Fitter.update

    def failing(self, number, loss):
        if number == 3:
            raise KeyboardInterrupt
        return original(self, number, loss)

    with monkeypatch.context() as patch:
        patch.setattr(Fitter, "update", failing)
        with pytest.raises(KeyboardInterrupt):
            wayword.train(settings, tmp_path / "broken", device="cpu", checkpoint_seconds=0)
    with pytest.raises(InputError, match="not finished"):
        wayword.add_reward(wayword.make_env("montezuma/a1"), tmp_path / "broken")
    monkeypatch.setenv("WAYWORD_CACHE", str(tmp_path / "empty"))
    resumed = wayword.train(settings, tmp_path / "broken", device="cpu")
    assert resumed | {"seconds": 0} == unbroken | {"seconds": 0}


def test_as_a_reward_a_clips_score_does_not_depend_on_its_batch(encoder, tmp_path, cli):
    run = tmp_path / "matcher"
    wayword.train(small("emulator", encoder), run)
    actions, shaped = np.random.default_rng(0).integers(8, size=(24, 5)), []
    for size in 1, 5:
        envs = wayword.make_env("montezuma/a2", size, sticky=False)
        envs = wayword.add_reward(envs, run, task="montezuma/a2", pay="repeat")
        envs.reset(seed=0)
        shaped.append([envs.step(row[:size])[4]["shaping"][0] for row in actions])
    assert shaped[0] == shaped[1]
    assert np.flatnonzero(shaped[0]).tolist() == [3, 7, 11, 15, 19, 23]

    words = ["--task", "montezuma/a1", "--repair", "bimi", "--steps", 64, "--envs", 4]
    words += ["--no-pictures", "--out"]
    assert cli("shape", "train", "--reward", run, *words, tmp_path / "agent").code == 0
    moved = shutil.move(run, tmp_path / "moved")
    assert (
        "already finished"
        in cli("shape", "train", "--reward", moved, *words, tmp_path / "agent").err
    )
    audit = cli("audit", "--task", "montezuma/a1", "--reward", moved, "--calls", 200, "--json")
    assert json.loads(audit.out)["budget"]["calls"] > 150
    assert (
        "takes a matcher's"
        in cli("audit", "--task", "montezuma/a1", "--reward", tmp_path / "agent").err
    )


@pytest.mark.parametrize(
    "changes",
    [
        {"pretrain": False, "detector": "none", "head": "cosine"},
        {"detector": "toys:red_detector", "differences": False, "corrupt": False, "reverse": False},
    ],
)
def test_each_part_can_be_switched(encoder, tmp_path, changes):
    summary = wayword.train(small("emulator", encoder, **changes), tmp_path)
    assert ("detector" in summary, summary["sentences"]) == (False, "generated")
    true, _ = evaluate_matcher(tmp_path, MatcherEvalSettings()).scores["random"]
    assert np.ptp(true) > 0


def test_a_folders_frames_are_read(encoder, tmp_path):
    folder = write_pairs(tmp_path / "pairs", clips=2)
    for game, number in np.ndindex(5, 200):
        if number % 50 in (0, 49):
            (folder / f"frames/{game}").mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (16, 21), (number, 0, 0)).save(folder / f"frames/{game}/{number}.png")
    wayword.train(small(folder, encoder, detector="none"), tmp_path / "run")
    settings = read(tmp_path / "run/config.json")["settings"]
    assert (settings["frames"], settings["actions"]) == (True, False)
    (folder / "frames/2/99.png").unlink()
    with pytest.raises(InputError, match=r"lacks 1 of the 30 frames .*2/99.png"):
        wayword.train(small(folder, encoder), tmp_path / "other")


def test_the_detector_and_the_autoencoder_learn(capsys):
    torch.manual_seed(0)
    recording = Recording(60)
    pictures = downsample(map(recording.frame_set.picture, range(recording.frame_set.count)))
    boxes = [recording.boxes(frame) for frame in range(len(pictures))]
    detector = Detector()
    detector.load_state_dict(as_tensors(trained_detector(pictures[:200], boxes, 70, 0, CPU)))
    with torch.no_grad():
        found = detection_scores(detector.detect(pictures[200:]), boxes[200:])
    assert min(found["precision"], found["recall"]) > 50

    capsys.readouterr()
    for updates in 1, 50:
        FrameEncoder().load_state_dict(as_tensors(pretrained_encoder(pictures, updates, 0, CPU)))
    before, after = (
        float(line.split("loss ")[1][:5]) for line in capsys.readouterr().err.splitlines()
    )
    assert after < before / 3


def test_detections_are_scored_by_overlap_and_class():
    truth = [[Box(0, 0, 0, 10, 10), Box(1, 20, 0, 30, 10)]]
    found = np.array([[[0, 0, 10, 6, 1, 0], [20, 0, 30, 4, 1, 1], [20, 0, 30, 10, 1, 2], [0] * 6]])
    scores = detection_scores(found.astype(float), truth)
    assert (scores["precision"], scores["recall"]) == (pytest.approx(100 / 3), 50)


def test_objects_are_described_by_the_nearest_of_each_class():
    found = [[76, 110, 84, 130, 0.9, 0], [0, 110, 4, 130, 1, 2], [90, 110, 94, 130, 0.5, 2]]
    classes = object_features(np.array([found], dtype=float))[0, 4:].reshape(16, 5)
    assert classes[2] == pytest.approx(
        0.5 * np.array([1, np.exp(-1), np.exp(-0.25), np.tanh(0.5), 0])
    )
    assert not classes[1].any()


def test_a_t5_encoder_and_the_cache_of_vectors(tmp_path, monkeypatch):
    encoder = Encoder.find(write_encoder(tmp_path / "t5", "t5"))
    vectors, mask = SentenceVectors(encoder, ["Go left.", "jump", "go left"])[np.arange(3)]
    assert (vectors.shape, mask.sum(dim=1).tolist()) == ((3, 4, 32), [4, 3, 4])
    assert vectors[0].equal(vectors[2])
    monkeypatch.setattr(Encoder, "encode", None)
    assert SentenceVectors(encoder, ["jump", "go left"])[np.arange(2)][0][1].equal(vectors[0])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--pairs nowhere", "has no annotations.txt"),
        ("--frames", "has no frames"),
        ("--test-games 77", "has no game 77"),
        ("--test-games 0 1 2 4", "none is left to train on"),
        ("--test-games 3", "both a test and a validation game"),
        ("--detector yolo", "unknown detector"),
        ("--encoder nobody/nothing", "give a folder"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(
    pairs, encoder, tmp_path, cli, monkeypatch, words, cause
):
    def offline(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    usual = {"--pairs": pairs, "--encoder": encoder, "--test-games": 4, "--validation-games": 3}
    usual = [word for pair in usual.items() if pair[0] not in words for word in pair]
    result = cli("matcher", "train", *usual, *words.split(), "--out", tmp_path / "run")
    assert (result.code, (tmp_path / "run").exists()) == (2, False)
    assert cause in result.err


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
@pytest.mark.parametrize("frames", [False, True])
def test_a_matcher_from_cuda_is_tested_on_the_cpu(encoder, tmp_path, frames):
    summary = wayword.train(small("emulator", encoder, frames=frames), tmp_path)
    assert summary["device"].startswith("cuda")
    true, _ = evaluate_matcher(tmp_path, MatcherEvalSettings()).scores["random"]
    assert np.ptp(true) > 0
