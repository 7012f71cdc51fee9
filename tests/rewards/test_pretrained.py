"""`hf:<model>`, against what transformers itself says of the same frames."""

import json
import shutil
import sys
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
import torch
from made_models import WORDS, write_dual_encoder, write_judge
from PIL import Image
from support import damaged_bytes

import wayword
from wayword.audit.objective import Objective
from wayword.audit.problem import Problem
from wayword.audit.settings import AuditSettings
from wayword.common.errors import InputWarning
from wayword.rewards.pretrained.dual_encoder import DualEncoder, similarity
from wayword.rewards.task import task_of

library = pytest.importorskip("transformers")

SENTENCE, OTHER = "the lamp is lit", "a dark room"
FRAMES = np.random.default_rng(0).integers(0, 256, (6, 2, 2, 3), dtype=np.uint8)
FRAMES = FRAMES.repeat(8, axis=1).repeat(8, axis=2)
WALK = [1, 1, 0, 1, 1, 0, 0, 1, 1, 1, 1]
PLACES = np.cumsum(2 * np.array(WALK) - 1)
DEMO = {"seed": 0, "actions": [1] * 5}


class Corridor(gym.Env):
    """Six places with a picture each. The last is the goal."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    observation_space, action_space = gym.spaces.Discrete(6), gym.spaces.Discrete(2)

    def __init__(self, render_mode="rgb_array", frames=FRAMES, prize=1.0):
        self.render_mode, self.frames, self.prize = render_mode, frames, prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.time = 0
        return 0, {}

    def step(self, action):
        self.place, self.time = max(self.place + 2 * int(action) - 1, 0), self.time + 1
        won = self.place == 5
        return self.place, self.prize * won, won, self.time >= 30, {"success": won}

    def render(self):
        return self.frames[self.place]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_dual_encoder(tmp_path_factory.mktemp("clip"))


@pytest.fixture
def encoded(monkeypatch, tmp_path):
    """The size of each batch that the model is given, from an empty cache."""
    sizes, look = [], DualEncoder.look
    monkeypatch.setenv("WAYWORD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(
        DualEncoder, "look", lambda self, f, wanted: sizes.append(len(f)) or look(self, f, wanted)
    )
    return sizes


def cosines(folder, sentences, frames=FRAMES, length=8):
    """From the model's own forward pass."""
    inputs = library.AutoProcessor.from_pretrained(folder)(
        text=sentences,
        images=[Image.fromarray(frame) for frame in frames],
        padding="max_length",
        max_length=length,
        return_tensors="pt",
    )
    with torch.no_grad():
        said = library.AutoModel.from_pretrained(folder)(**inputs)
    return (said.image_embeds @ said.text_embeds.T).double().numpy()


def paid(folder, env=None, instruction=SENTENCE, **settings):
    env = wayword.add_reward(env or Corridor(), f"hf:{folder}", instruction=instruction, **settings)
    env.reset(seed=0)
    return np.array([env.step(action)[4]["shaping"] for action in WALK])


@pytest.mark.parametrize("kind", ["CLIP", "Siglip"])
def test_each_payment_follows_the_cosine(kind, tmp_path):
    folder = write_dual_encoder(tmp_path, kind)
    scores = cosines(folder, [SENTENCE])[PLACES, 0]
    assert np.ptp(scores) > 0.001
    assert paid(folder, pay="repeat") == pytest.approx(scores, abs=1e-5)
    best = np.maximum.accumulate([min(scores[0], 0), *scores])
    assert paid(folder) == pytest.approx(np.diff(best), abs=1e-5)
    phi = 2 * np.array([0, *scores[:-1], 0])
    shaped = paid(folder, pay="potential", alpha=2, gamma=0.9)
    assert shaped == pytest.approx(0.9 * phi[1:] - phi[:-1], abs=1e-5)


def test_a_negative_is_taken_off_and_a_baseline_projected_out(model):
    goal, other = cosines(model, [SENTENCE, OTHER])[PLACES].T
    assert paid(model, pay="repeat", negatives=[OTHER]) == pytest.approx(goal - other, abs=1e-5)
    assert paid(model, pay="repeat", baseline=OTHER, projection=0) == pytest.approx(goal, abs=1e-5)
    # All that is left is how far a frame lies along the line from one sentence to the other.
    whole = paid(model, pay="repeat", baseline=OTHER, projection=1)
    assert np.corrcoef(np.sqrt(1 - whole), goal - other)[0, 1] == pytest.approx(-1)


def test_the_projection_is_that_of_the_papers_formula():
    vectors = np.random.default_rng(1).normal(size=(7, 5))
    *frames, goal, baseline = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    line = (goal - baseline) / np.linalg.norm(goal - baseline)
    moved = [0.3 * (baseline + (s - baseline) @ line * line) + 0.7 * s for s in frames]
    expected = [1 - np.sum((each - goal) ** 2) / 2 for each in moved]
    assert similarity(np.array(frames), goal[None], baseline, 0.3)[:, 0] == pytest.approx(expected)


def test_a_paragraph_is_paid_by_step_and_in_order_once_there_is_a_threshold(model):
    scores, text = cosines(model, [SENTENCE, OTHER])[PLACES], f"{SENTENCE}. {OTHER}."
    assert paid(model, instruction=text, pay="repeat") == pytest.approx(scores.sum(1), abs=1e-5)
    done = scores[:, 0].argmax()
    level = scores[done, 0] - 1e-4
    assert 0 < done < len(WALK) - 1
    expected = [*scores[: done + 1, 0], *scores[done + 1 :, 1]]
    ordered = paid(model, instruction=text, pay="repeat", threshold=level)
    assert ordered == pytest.approx(expected, abs=1e-5)


def test_demos_give_the_threshold_that_passes_the_goal(model, tmp_path):
    scores = cosines(model, [SENTENCE])[PLACES, 0]
    passes = scores >= scores[-1]
    assert 1 < passes.sum() < len(WALK)
    (file := tmp_path / "demos.json").write_text(json.dumps([DEMO] * 9))
    cut = paid(model, pay="repeat", repair="conformal", demos=file)
    assert ((cut > 0) == passes).all()
    assert not cut[~passes].any()
    with pytest.warns(InputWarning, match="coverage of 0.50"):
        assert (paid(model, pay="repeat", repair="bimi", demos=[DEMO]) == passes).all()
    with pytest.raises(wayword.InputError, match=r"demo 1: .* does not succeed"):
        paid(model, repair="conformal", demos=[{"seed": 0, "actions": [1]}])


def test_no_frame_is_encoded_twice_and_a_batch_goes_in_one_call(model, encoded):
    batch = gym.vector.SyncVectorEnv([Corridor] * 4)
    batch = wayword.add_reward(batch, f"hf:{model}", instruction=SENTENCE)
    batch.reset(seed=0)
    batch.step(np.array([0, 1, 1, 0]))
    assert encoded == [2]
    paid(model)
    paid(model, instruction=OTHER)
    assert sum(encoded) == len(FRAMES)


def test_changed_weights_do_not_read_the_old_cache(tmp_path):
    before = paid(write_dual_encoder(tmp_path), pay="repeat")
    after = paid(write_dual_encoder(tmp_path, seed=1), pay="repeat")
    assert after == pytest.approx(cosines(tmp_path, [SENTENCE])[PLACES, 0], abs=1e-5)
    assert after != pytest.approx(before, abs=1e-3)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-1000],
        lambda content: content[: len(content) // 2],
        lambda content: content[:8000] + bytes(100) + content[8100:],
        lambda content: b"not a database" * 100,
    ],
)
def test_a_damaged_cache_gives_the_same_rewards_and_mends_itself(model, encoded, tmp_path, damage):
    before = paid(model, pay="repeat")
    (store,) = (tmp_path / "cache/frames").iterdir()
    store.write_bytes(damage(store.read_bytes()))
    assert paid(model, pay="repeat") == pytest.approx(before, abs=1e-6)
    paid(model)  # Damage may be met late, and then costs the frames that were read before it.
    encoded.clear()
    assert paid(model, pay="repeat") == pytest.approx(before, abs=1e-6)
    assert not encoded


def test_no_damage_to_the_cache_changes_a_row(tmp_path, monkeypatch):
    from wayword.rewards.pretrained.store import FrameStore

    def pixels(frames):
        return np.array(frames, dtype=np.float32).reshape(len(frames), -1)

    monkeypatch.setenv("WAYWORD_CACHE", str(tmp_path))
    store = FrameStore("key")
    store.rows(FRAMES, pixels)
    (file,) = (tmp_path / "frames").iterdir()
    for content in damaged_bytes(file.read_bytes(), 60):
        file.write_bytes(content)
        assert (store.rows(FRAMES, pixels) == pixels(FRAMES)).all()


def test_another_version_of_transformers_does_not_read_the_old_cache(model, encoded, monkeypatch):
    paid(model)
    monkeypatch.setattr("transformers.__version__", "5.999.0")
    paid(model)
    assert sum(encoded) == 2 * len(set(PLACES))
    monkeypatch.setattr("transformers.__version__", "4.57.1")
    with pytest.raises(wayword.InputError, match=r"4\.57\.1 .* needs version 5"):
        paid(model)


@pytest.mark.parametrize(
    ("kind", "tokenizer", "read_as"),
    [("Siglip", {}, "yes"), ("CLIP", {"do_lower_case": True}, "yes"), ("CLIP", {}, "Yes")],
)
def test_a_model_that_was_trained_on_lower_case_reads_that(tmp_path, kind, tokenizer, read_as):
    folder = write_dual_encoder(tmp_path, kind, **tokenizer)
    goal, other = cosines(folder, [f"a {read_as}", f"the {read_as}"])[PLACES].T
    rewards = paid(folder, instruction="a Yes", negatives=["the Yes"], pay="repeat")
    assert rewards == pytest.approx(goal - other, abs=1e-5)


def yes_probabilities(folder, frames=FRAMES):
    """From the judge's own forward pass. Its tokenizer adds the BOS token, if it has one."""
    processor = library.AutoProcessor.from_pretrained(folder)
    judge = library.AutoModelForImageTextToText.from_pretrained(folder)
    probabilities = []
    for frame in frames:
        text = "<image> is the lamp lit? Answer yes or no."
        inputs = processor(text=text, images=Image.fromarray(frame), return_tensors="pt")
        said = dict(zip(WORDS, judge(**inputs).logits[0, -1].softmax(0).tolist(), strict=False))
        yes = said["yes"] + said["Yes"]
        probabilities.append(yes / (yes + said["no"] + said["No"]))
    return np.array(probabilities)


@pytest.mark.parametrize("has_bos", [False, True])
def test_a_judge_pays_its_probability_of_yes(tmp_path, has_bos):
    folder = write_judge(tmp_path, has_bos)
    expected = yes_probabilities(folder)
    assert np.ptp(expected) > 0.001
    asked = paid(folder, instruction="is the lamp lit?", pay="repeat")
    assert asked == pytest.approx(expected[PLACES], abs=1e-5)
    with pytest.raises(wayword.InputError, match="use --negatives"):
        paid(folder, baseline=OTHER)


def test_a_judge_that_answers_neither_yes_nor_no_is_refused(tmp_path):
    with pytest.raises(wayword.InputError, match=r'not answer "yes" or "no".*\'(lamp|room)\''):
        paid(write_judge(tmp_path, answers=False))


@pytest.mark.parametrize("axis", [1, 2], ids=["tall", "wide"])
def test_a_model_sees_the_edges_of_a_frame(model, tmp_path, axis):
    """The frames differ only in the two ends that a centre crop would remove."""
    ends = np.split(FRAMES, 2, axis)
    frames = np.concatenate([ends[0], np.full((6, 16, 16, 3), 99, np.uint8), ends[1]], axis)
    whole = [
        np.array(Image.fromarray(f).resize((16, 16), Image.Resampling.BICUBIC)) for f in frames
    ]
    judge = write_judge(tmp_path)
    for folder, text, expected in [
        (model, SENTENCE, cosines(model, [SENTENCE], whole)[:, 0]),
        (judge, "is the lamp lit?", yes_probabilities(judge, whole)),
    ]:
        assert np.ptp(expected) > 0.001
        rewards = paid(folder, Corridor(frames=frames), text, pay="repeat")
        assert rewards == pytest.approx(expected[PLACES], abs=1e-4)


def test_the_audit_shows_what_is_paid_for_and_its_repair_runs(model, tmp_path, cli):
    scores, reward = cosines(model, [SENTENCE])[:, 0], f"hf:{model}"
    assert scores[:5].max() > 0.02
    settings = {"instruction": SENTENCE, "pay": "repeat", "calls": 3000}
    report = wayword.audit_reward(Corridor, reward, out=tmp_path / "audit", **settings)
    assert report.verdict == "fail"
    frames = report.frames
    assert frames.threshold == pytest.approx(scores[5], abs=1e-5)
    assert frames.false_positive_rate == (scores[:5] >= scores[5]).mean()
    assert frames.other_scores == pytest.approx(sorted(scores[:5])[::-1], abs=1e-5)
    assert frames.along_success == pytest.approx(scores[1:], abs=1e-5)
    names = {"wayword": wayword, "env": Corridor()}
    exec(report.repairs[0].code, names)
    assert wayword.audit_reward(names["env"], calls=3000)
    assert cli("report", tmp_path / "audit", "--out", tmp_path / "page").code == 0
    assert "What the model pays for" in (tmp_path / "page/report.html").read_text("utf-8")


def test_a_run_notices_that_its_model_has_changed(model, tmp_path, cli):
    folder = shutil.copytree(model, tmp_path / "model")
    (demos := tmp_path / "demos.json").write_text('{"seed": 0, "actions": [1, 1, 2, 1, 2, 2]}')
    flags = [
        "--task",
        "gym:FrozenLake-v1",
        "--env-args",
        "is_slippery=false",
        "--success",
        "reward",
    ]
    flags += ["--reward", f"hf:{folder}", "--instruction", SENTENCE, "--repair", "conformal"]
    flags += ["--demos", demos, "--coverage", 0.5, "--steps", 32, "--envs", 2, "--no-pictures"]
    result = cli("shape", "train", *flags, "--out", tmp_path / "run")
    assert result.code == 0, result.err
    write_dual_encoder(folder, seed=1)
    result = cli("shape", "train", *flags, "--out", tmp_path / "run")
    assert result.code == 2
    assert "model" in result.err


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"env": Corridor(None)}, "render_mode='rgb_array'"),
        ({"env": Corridor(frames=FRAMES * 0 + 7)}, "blank"),
        ({"env": Corridor(frames=FRAMES / 255)}, r"gave \[16, 16, 3\] of float64"),
        ({"instruction": "the red lamp " * 3}, "has 10 tokens, .* reads 8"),
        ({"instruction": None}, "give --instruction"),
        ({"repair": "conformal"}, "needs --demos"),
        ({"repair": "bimi"}, "seldom reach the default threshold"),
        ({"demos": [DEMO]}, "no effect"),
        ({"projection": 0.2}, "needs a --baseline"),
        ({"baseline": SENTENCE}, "reads the same"),
    ],
)
def test_bad_input_names_its_remedy(model, given, message):
    with pytest.raises(wayword.InputError, match=message):
        paid(model, **given)


def test_a_model_that_cannot_be_used_is_refused(model, encoder, tmp_path, monkeypatch):
    with pytest.raises(wayword.InputError, match="bert model does not compare a picture"):
        paid(encoder)
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(wayword.InputError, match="transformers can load"):
        paid(tmp_path)
    assert not (tmp_path / "ran").exists()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(wayword.InputError, match="check the name and the network"):
        paid("nobody/nothing")
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(wayword.InputError, match=r"\[vlm\]"):
        paid(model)


@pytest.mark.slow
def test_real_siglip_pays_more_for_a_false_positive_than_for_the_goal():
    lake = gym.make("FrozenLake-v1", is_slippery=False, render_mode="rgb_array")
    try:
        lake = wayword.add_reward(
            lake,
            "hf:google/siglip-base-patch16-224",
            instruction="the elf has reached the gift box",
            pay="repeat",
        )
    except wayword.InputError as error:
        if "cannot download" not in str(error):
            raise
        pytest.skip(f"SigLIP cannot be had: {error}")
    lake.reset(seed=0)
    steps = [lake.step(action) for action in (2, 2, 1, 1, 1, 2)]
    scores = {place: info["shaping"] for place, *_, info in steps}
    assert scores[15] == pytest.approx(0.031, abs=0.003)
    assert scores[6] > scores[15]


def test_a_copy_of_the_audits_environment_files_each_score_under_its_own_frame(model):
    settings = AuditSettings(task="corridor", instruction=SENTENCE)
    success = Objective(None, "any", is_success=True)
    with closing(Problem(task_of(Corridor, settings), settings, f"hf:{model}", success)) as problem:
        problem.env.reset(0)
        copy = problem.env.copy()
        for _ in range(3):
            copy.step(1)
    assert len(set(copy.frame_scores.others.values())) == 3


@pytest.mark.parametrize("hidden", ["nothing", "a variable", "out of reach"])
def test_the_audit_draws_a_state_again_only_if_its_frame_can_differ(hidden):
    """After a step back, the first place shows the one frame that pays."""
    drawn = []

    class Turning(Corridor):
        def reset(self, **options):
            self.note(False)
            return super().reset(**options)

        def step(self, action):
            self.time = 0
            if self.place and not action and hidden != "nothing":
                self.note(True)
            return super().step(action)

        def note(self, has_turned):
            self.marks = np.full(1000 if hidden == "out of reach" else 1, has_turned)

        def render(self):
            drawn.append(1)
            return np.full((2, 2, 3), self.marks[0] and self.place == 0, dtype=np.uint8)

    def bright(observation, action, next_observation, info):
        return float(info["frame"].max())

    bright.needs_frames = True
    report = wayword.audit_reward(Turning, bright, max_steps=30, calls=3000)
    assert report.verdict == ("pass" if hidden == "nothing" else "fail")
    assert (len(drawn) < report.budget["calls"] / 5) == (hidden != "out of reach")
