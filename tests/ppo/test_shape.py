import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from PIL import Image
from support import read

import wayword
from wayword import InputError, InputWarning, ShapeSettings
from wayword.common.runs.folder import RunFolder
from wayword.common.torch.checkpoint import load_checkpoint
from wayword.ppo.ppo import PPO
from wayword.rewards.episodes import play
from wayword.rewards.task import load_task

SMALL = {"envs": 4, "rollout": 16, "epochs": 1, "minibatches": 2}
A1 = {"task": "montezuma/a1", "reward": "rule1"}


def train(out, options=(), **settings):
    chosen = ShapeSettings(**SMALL | settings)
    return wayword.train(chosen, out, **{"pictures": False, "device": "cpu"} | dict(options))


def flags(**settings):
    return [word for key, value in (SMALL | settings).items() for word in (f"--{key}", str(value))]


def test_one_seed_gives_the_same_weights_with_the_cache_off_cold_and_warm(tmp_path, monkeypatch):
    monkeypatch.setenv("WAYWORD_CACHE", str(tmp_path / "cache"))
    settings = A1 | {"task": "montezuma/a2", "steps": 768}
    off, cold, warm = (
        train(tmp_path / name, {"cache_megabytes": size}, **settings)
        for name, size in (("off", 0), ("cold", 50), ("warm", 50))
    )
    assert off["weights_sha256"] == cold["weights_sha256"] == warm["weights_sha256"]
    assert "cache" not in off
    assert cold["cache"]["hit_rate"] < warm["cache"]["hit_rate"] == 1
    assert train(tmp_path / "other", **settings, seed=1)["weights_sha256"] != off["weights_sha256"]


@pytest.mark.parametrize(
    "settings",
    [
        A1 | {"reward": "vector", "pay": "potential", "see_progress": True, "steps": 640},
        A1 | {"obs": "pixels", "envs": 2, "rollout": 4, "steps": 40},
        {"task": "toys:Corridor", "reward": "toys:Firsts", "explore": "rnd", "steps": 400},
        {
            "task": "gym:Pendulum-v1",
            "reward": "env",
            "repair": ["once"],
            "max_steps": 23,
            "success": "reward",
            "steps": 400,
        },
        {
            "task": "babyai/BabyAI-GoToObjS4-v0",
            "reward": "rule2",
            "shuffle_instructions": True,
            "steps": 320,
        },
    ],
    ids=lambda settings: f"{settings['task']} {settings['reward']}",
)
def test_a_stopped_run_resumes_exactly(tmp_path, monkeypatch, settings):
    whole, update, calls = train(tmp_path / "whole", **settings), PPO.update, iter(range(99))

    def faltering(*arguments):
        if next(calls) in (2, 5):
            raise KeyboardInterrupt
        return update(*arguments)

    monkeypatch.setattr(PPO, "update", faltering)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train(tmp_path / "broken", {"checkpoint_seconds": 0}, **settings)
    resumed = train(tmp_path / "broken", **settings)
    for timed in "seconds", "steps_per_second", "cache":
        whole.pop(timed, None), resumed.pop(timed, None)
    assert resumed == whole
    assert RunFolder(tmp_path / "broken").metrics() == RunFolder(tmp_path / "whole").metrics()


def test_a_killed_run_resumes_exactly_and_another_config_is_refused(tmp_path, cli):
    words = ["shape", "train", *flags(**A1, steps=6400), "--no-pictures", "--device", "cpu"]
    killed, metrics = ["--out", str(tmp_path / "killed")], tmp_path / "killed/metrics.jsonl"
    command = [sys.executable, "-m", "wayword", *words, *killed, "--checkpoint-seconds", "0"]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not (
            metrics.exists() and metrics.read_text().count("\n") > 9
        ):
            time.sleep(0.01)
        process.kill()
    resumed, whole = (
        cli(*words, *killed, "--json"),
        cli(*words, "--out", tmp_path / "whole", "--json"),
    )
    assert "resuming at step" in resumed.err
    assert json.loads(resumed.out)["weights_sha256"] == json.loads(whole.out)["weights_sha256"]
    refused = cli(*words, *killed, "--pay", "repeat")
    assert (refused.code, "pay is 'once' there and 'repeat' here" in refused.err) == (2, True)


def test_it_learns_a1s_first_gate_and_leaves_its_records(tmp_path, cli):
    run = tmp_path / "run"
    words = "--task", "montezuma/a1", "--reward", "rule1", "--see-progress", "--steps", 40_000
    summary = json.loads(cli("shape", "train", *words, "--tensorboard", "--json", "--out", run).out)
    rows = RunFolder(run).metrics()
    assert summary["steps"] == 40_000
    assert summary["final_reach_rates"][0] > 0.7 > 0.2 > rows[0]["shaping_reward"]
    assert rows[-1]["confidence"] > 2 * rows[0]["confidence"]
    assert rows[-1]["states_met"] > rows[-1]["pay_1"] > 100 > rows[-1]["pay_3"]
    assert Image.open(run / "agent.gif").n_frames > 1
    assert all(Image.open(run / name).width > 500 for name in ("curves.png", "heatmap.png"))
    assert next((run / "tensorboard").iterdir()).stat().st_size > 5000

    player = wayword.load(shutil.move(run, tmp_path / "moved"))
    seen, _ = wayword.make_env("montezuma/a1").reset()
    assert player.act(seen, progress=0) in range(8)
    with pytest.raises(InputError, match="give `progress`"):
        player.act(seen)
    with pytest.raises(InputError, match="not one observation"):
        player.act(seen[:5], 0)
    audited = cli("audit", *words[:4], "--policy", tmp_path / "moved", "--calls", 1500)
    assert "reward calls" in audited.out


def test_a_reward_that_remembers_other_episodes_is_warned_of_on_resuming(tmp_path):
    settings = {"task": "toys:Corridor", "reward": "toys:Fading", "steps": 128}
    train(tmp_path, **settings)
    (tmp_path / "summary.json").unlink()
    with pytest.warns(InputWarning, match="its reward varies even with"):
        train(tmp_path, **settings)


def test_shaping_teaches_a_task_and_its_win_replays(tmp_path, cli):
    settings = {"task": "toys:Corridor", "epochs": 4, "steps": 2500, "learning_rate": 0.005}
    helped = train(tmp_path / "helped", **settings, reward="toys:progress")
    farmed = train(tmp_path / "farmed", **settings | {"steps": 6000}, reward="toys:staying")
    assert helped["final_win_rate"] > 0.9
    assert helped["auc"] > 3 * farmed["auc"]
    assert wayword.load(tmp_path / "farmed").act(1, greedy=True) != 2
    assert helped["win_replays"]
    assert sum((0, 1, -1)[action] for action in read(tmp_path / "helped/win.json")["actions"]) == 5
    assert json.loads(cli("shape", "play", tmp_path / "helped", "--json").out)["wins"] >= 8


def test_it_learns_a_continuous_action_from_a_dict(tmp_path):
    settings = {"envs": 16, "epochs": 8, "steps": 8000, "learning_rate": 0.003}
    summary = train(tmp_path, task="toys:Target", reward="none", **settings)
    assert summary["final_win_rate"] > 0.8 > 0.5 > RunFolder(tmp_path).metrics()[0]["win_rate"]
    action, _ = wayword.load(tmp_path).predict({"goal": [12.0], "noise": 1}, deterministic=True)
    assert action == pytest.approx([12], abs=1)


def test_the_observation_never_depends_on_the_reward(tmp_path):
    visits, widths = [], set()
    for reward in "none", "rule3":
        train(
            tmp_path / reward, **A1 | {"reward": reward}, see_progress=True, rollout=100, steps=400
        )
        saved = load_checkpoint(tmp_path / reward / "checkpoint.safetensors")
        visits.append(saved.groups["records"]["visits"].tolist())
        widths.add(wayword.load(tmp_path / reward).network.preprocessor.progress)
    assert (visits[0], widths) == (visits[1], {4})


def test_the_papers_preset():
    paper = ShapeSettings(**A1, preset="paper", epochs=7).completed()
    assert (paper.envs, paper.rollout, paper.epochs, paper.clip, paper.steps) == (
        8,
        128,
        7,
        0.1,
        4e6,
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"task": "toys:Corridor", "reward": "toys:Tiring"}, "of an episode, returned NaN"),
        ({"task": "toys:Blinding", "reward": "none"}, "the loss is not finite after step 128"),
    ],
)
def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path, cli, settings, cause):
    result = cli("shape", "train", *flags(**settings), "--checkpoint-seconds", 0, "--out", tmp_path)
    assert (result.code, cause in result.err) == (2, True)
    saved = load_checkpoint(tmp_path / "checkpoint.safetensors")
    assert saved.state["step"] == 128
    assert all(weight.isfinite().all() for weight in saved.groups["model"].values())
    with pytest.warns(InputWarning, match="not finished"):
        wayword.load(tmp_path)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--task montezuma/a9 --reward rule1", "no such task or file"),
        ("--task gym:Nothing-v0 --reward none", "cannot be made"),
        ("--task babyai/CartPole-v1 --reward none", "not a BabyAI level"),
        ("--task montezuma/a1 --reward rule4", "unknown reward"),
        ("--task montezuma/a1 --reward rule1 --gamma nan", "gamma must be"),
        ("--task montezuma/a1 --reward rule1 --steps 0", "steps must be"),
        ("--task toys:Corridor --reward rule1", "needs an instruction"),
        ("--task toys:Corridor --reward none --see-progress", "needs an instruction"),
        ("--task toys:Corridor --reward none --obs pixels", "does not apply"),
        ("--task toys:Tiring --reward none", "not a Gymnasium environment"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(tmp_path, cli, words, cause):
    result = cli("shape", "train", *words.split(), "--out", tmp_path / "run")
    assert (result.code, cause in result.err, (tmp_path / "run").exists()) == (2, True, False)


def test_a_reward_that_raises_is_named_and_an_environments_chatter_spoils_no_json(tmp_path, cli):
    result = cli(
        "shape", "train", *flags(task="toys:Chatty", reward="toys:broken"), "--out", tmp_path / "a"
    )
    assert (result.code, result.out) == (2, "")
    assert "toys:broken: at step" in result.err
    assert "raised ZeroDivisionError" in result.err


def test_success_at_any_step_differs_from_success_at_the_last():
    for when, expected in ("any", [True, True]), ("last", [False, True]):
        task = load_task(ShapeSettings(task="toys:Visitor", reward="none", success_at=when))
        for actions, success in zip(([1, 1, 0, 0], [0, 0, 1, 0]), expected, strict=True):
            assert play(task, 0, lambda _, left=iter(actions): next(left)).success == success  # noqa: B008


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
@pytest.mark.parametrize(
    "settings",
    [
        A1 | {"see_progress": True},
        A1 | {"obs": "pixels"},
        {"task": "toys:Target", "reward": "none"},
        {"task": "babyai/BabyAI-GoToObjS4-v0", "reward": "vector"},
    ],
)
def test_a_run_on_cuda_opens_on_the_cpu(tmp_path, settings):
    summary = train(tmp_path, {"device": None}, **settings, explore="rnd", steps=256)
    assert summary["device"].startswith("cuda")
    assert wayword.load(tmp_path).play().actions


def test_stable_baselines_can_evaluate_a_run(tmp_path):
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    train(tmp_path, task="toys:Corridor", reward="toys:progress", steps=64)
    player, places = wayword.load(tmp_path), np.arange(7)
    alone = [player.predict(place, deterministic=True)[0] for place in places]
    assert player.predict(places, deterministic=True)[0].tolist() == alone
    envs = make_vec_env(lambda: wayword.make_env("toys:Corridor"), 2)
    assert 0 <= evaluate_policy(player, envs, 4)[0] <= 1


def test_the_papers_preset_takes_its_targets_and_keeps_its_bonus():
    paper = ShapeSettings(**A1, preset="paper").completed()
    assert (paper.targets, paper.half_life) == ("recorded", 0)
    assert ShapeSettings(**A1).completed().targets == "written"
    assert ShapeSettings(**A1, preset="paper", targets="written").completed().targets == "written"


def test_a_run_that_is_older_than_a_default_resumes_without_it(tmp_path):
    given = A1 | {"preset": "paper", "steps": 128}
    whole = train(tmp_path / "whole", **given | {"steps": 192}, targets="written")
    train(tmp_path / "old", **given, targets="written")
    config = read(tmp_path / "old/config.json")
    del config["settings"]["half_life"], config["settings"]["targets"]
    (tmp_path / "old/config.json").write_text(json.dumps(config))
    resumed = train(tmp_path / "old", **given | {"steps": 192})
    assert resumed["weights_sha256"] == whole["weights_sha256"]
