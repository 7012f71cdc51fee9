"""Training on other people's environments."""

import json
import random
import re
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import strangers
from gymnasium import spaces
from support import read

import wayword
from wayword import InputError, InputWarning, ShapeSettings
from wayword.common.runs.folder import RunFolder
from wayword.envs.montezuma.cache import TransitionCache
from wayword.ppo import plots
from wayword.ppo.ppo import PPO
from wayword.rewards.task import load_task

SMALL = {"reward": "none", "envs": 4, "rollout": 16, "epochs": 1, "minibatches": 2, "steps": 128}


def train(out, task, **settings):
    chosen = ShapeSettings(task=task, **SMALL | settings)
    return wayword.train(chosen, out, pictures=False, device="cpu", checkpoint_seconds=0)


def words(out, task, **settings):
    chosen = (SMALL | settings | {"task": task, "out": out}).items()
    return ["shape", "train", *(word for key, value in chosen for word in (f"--{key}", value))]


def stop_early(monkeypatch, out, task, **settings):
    """Leave a run that has taken one update."""
    update, calls = PPO.update, iter([True, False])

    def once(*arguments):
        if not next(calls):
            raise KeyboardInterrupt
        return update(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(PPO, "update", once)
        with pytest.raises(KeyboardInterrupt):
            train(out, task, **settings)


def length(env):
    env.reset(seed=0)
    return next(step for step in range(1, 30_000) if env.step(0)[3])


def test_whole_actions_are_tried_about_equally(tmp_path):
    assert 0.15 < train(tmp_path, "strangers:WholeSign")["final_win_rate"] < 0.45


def test_it_learns_in_spite_of_a_large_offset(tmp_path):
    summary = train(tmp_path, "strangers:FarSign", steps=768, epochs=6, learning_rate=0.01)
    assert summary["final_win_rate"] > 0.9
    assert sum(wayword.load(tmp_path).play(seed).success for seed in range(10)) > 7


@pytest.mark.parametrize(
    ("space", "image"),
    [
        (spaces.Box(0, 255, (40, 36), np.uint8), (1, 40, 36)),
        (spaces.Box(0, 255, (4, 36, 40, 3), np.uint8), (12, 36, 40)),
        (spaces.Box(0, 255, (2, 3, 36, 40), np.uint8), (6, 36, 40)),
        (spaces.Box(0, 1, (4, 36, 36), np.float64), (4, 36, 36)),
        (
            spaces.Dict(
                depth=spaces.Box(0, 255, (36, 36), np.uint8),
                map=spaces.Box(0, 255, (40, 40), np.uint8),
                rgb=spaces.Box(0, 255, (36, 36, 3), np.uint8),
            ),
            (4, 36, 36),
        ),
    ],
)
def test_images_go_through_the_image_network(tmp_path, monkeypatch, space, image):
    monkeypatch.setattr(strangers.Screen, "observation_space", space)
    train(tmp_path, "strangers:Screen", steps=8, explore="rnd")
    layout = wayword.load(tmp_path).network.preprocessor
    assert layout.image == image
    seen = space.sample()
    read_as = layout.encode(seen)["image"][0]
    if isinstance(space, spaces.Box) and space.shape[-1] == 3:
        assert (read_as[3 * 2 + 1] == seen[2, :, :, 1]).all()
    assert 250 < read_as.max() <= 255


def test_a_run_that_read_its_image_as_numbers_goes_on_doing_so(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("wayword.ppo.preprocessor.SMALLEST_IMAGE", 99)
        stop_early(
            monkeypatch, tmp_path, "strangers:grey", max_steps=12, rollout=4, critic="shared"
        )
    summary = train(tmp_path, "strangers:grey", max_steps=12, rollout=4, critic="shared")
    assert (summary["steps"], wayword.load(tmp_path).network.preprocessor.image) == (128, None)
    assert wayword.evaluate_shaping(tmp_path, episodes=1)["policy"]["length"] == 12


def test_the_global_generators_follow_the_seed_and_are_given_back(tmp_path, monkeypatch):
    def draws():
        return np.random.rand(), random.random()  # noqa: NPY002

    def seed(number):
        np.random.seed(number)  # noqa: NPY002
        random.seed(number)

    seed(1)
    expected = draws()
    seed(1)
    first = train(tmp_path / "first", "strangers:Biased")
    assert draws() == expected
    second = train(tmp_path / "second", "strangers:Biased")
    assert first["weights_sha256"] == second["weights_sha256"]
    whole = train(tmp_path / "whole", "strangers:Dice")
    stop_early(monkeypatch, tmp_path / "broken", "strangers:Dice")
    assert train(tmp_path / "broken", "strangers:Dice")["weights_sha256"] == whole["weights_sha256"]
    assert whole["win_replays"]


def test_episodes_that_do_not_replay_are_dropped_on_resuming(tmp_path, monkeypatch):
    stop_early(monkeypatch, tmp_path, "strangers:Drifting", rollout=18)
    with pytest.warns(InputWarning, match="varies even with"):
        summary = train(tmp_path, "strangers:Drifting", rollout=18)
    assert (summary["episodes"], summary["final_environment_reward"]) == (4 * (3 + 2), 5)


@pytest.mark.parametrize("task", ["Timed", "clocked"])
def test_a_long_time_limit_is_kept(task):
    assert (
        length(load_task(ShapeSettings(task=f"strangers:{task}", reward="none")).environment.make())
        == 10_050
    )


def test_the_limit_that_is_asked_for_is_the_one_that_holds(tmp_path, capsys):
    assert length(wayword.make_env("strangers:Secretive")) == 10_050
    assert length(wayword.make_env("strangers:car", max_steps=500)) == 500
    assert length(wayword.make_env("strangers:car", max_steps=50)) == 50
    assert length(wayword.make_env("babyai/MiniGrid-Empty-5x5-v0", max_steps=150)) == 150
    own = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=10)
    report = wayword.audit_reward(own, lambda *step: 1, "reward", max_steps=25, calls=3000)
    assert (len(report.findings[0].actions), own.spec.max_episode_steps) == (25, 10)
    train(tmp_path, "toys:Visitor", max_steps=9)
    assert "cut off at 4 steps, by its own limit" in capsys.readouterr().err


def test_atari_runs_with_its_own_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("wayword.envs.foreign.ENDLESS_STEPS", 2)
    summary = train(tmp_path, "gym:ALE/Pong-v5", envs=1, steps=4)
    assert (summary["steps"], summary["episodes"]) == (4, 0)


@pytest.mark.parametrize("name", ["ALE/Pong-v5", "MiniGrid-Empty-5x5-v0"])
def test_a_packages_ids_are_known_in_a_fresh_process(name):
    code = f"import wayword; wayword.make_env('gym:{name}').reset()"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_minigrid_level_runs_under_either_name(tmp_path, cli):
    assert cli(*words(tmp_path / "gym", "gym:MiniGrid-Empty-5x5-v0")).code == 0
    task = "babyai/MiniGrid-Empty-5x5-v0"
    assert "needs an instruction" in cli(*words(tmp_path / "run", task, reward="rule1")).err
    assert train(tmp_path / "run", task, steps=512)["wins"] > 0


@pytest.mark.parametrize(
    ("task", "key", "episodes"),
    [
        ("strangers:Sign", "sucess", 64),
        ("strangers:Sign", "goal", 256),
        ("babyai/BabyAI-GoToObjS4-v0", "goal", 64),
    ],
)
def test_a_success_key_that_never_comes_is_refused_early(tmp_path, cli, task, key, episodes):
    result = cli(*words(tmp_path, task, success=key, steps=1024), "--no-pictures")
    assert (result.code, f"key '{key}' never appeared" in result.err) == (2, True)
    assert int(re.search(r"after (\d+) episodes", result.err)[1]) <= episodes


def test_a_key_that_is_missing_to_the_end_or_is_no_flag_is_refused(tmp_path):
    with pytest.raises(InputError, match="never appeared"):
        train(tmp_path / "a", "gym:CartPole-v1", success="goal")
    assert not (tmp_path / "a/summary.json").exists()
    with pytest.raises(InputError, match=r"not one flag.* it holds 'no'"):
        train(tmp_path / "b", "strangers:Loser", success="word")


@pytest.mark.filterwarnings("ignore:.*did not win when it was played again")
def test_a_key_may_come_late_or_only_at_the_end(tmp_path):
    assert train(tmp_path / "a", "strangers:Modest", success="won", steps=256)["wins"] > 0
    assert RunFolder(tmp_path / "a").metrics()[0]["wins"] == 0
    assert wayword.load(tmp_path / "a").play().success is False
    for _ in range(2):
        assert train(tmp_path / "b", "strangers:Loser", success="won")["wins"] == 0
        (tmp_path / "b/summary.json").unlink()


def test_a_task_with_no_notion_of_a_win_reports_its_return(tmp_path, cli, monkeypatch):
    trained = cli(*words(tmp_path, "gym:CartPole-v1", steps=256), "--no-pictures")
    summary, row = read(tmp_path / "summary.json"), RunFolder(tmp_path).metrics()[-1]
    assert {summary[key] for key in ("wins", "final_win_rate", "auc", "first_win_step")} == {None}
    assert (row["wins"], row["win_rate"]) == (None, None)
    lead = f"return {summary['final_environment_reward']:.4g} over"
    assert (lead in trained.out, trained.err.count("warning")) == (True, 0)
    assert json.loads(cli("shape", "play", tmp_path, "--episodes", 1, "--json").out)["wins"] is None
    assert "mean return" in cli("shape", "play", tmp_path, "--episodes", 1).out
    assert cli("report", tmp_path).code == 0
    assert lead in (tmp_path / "report.html").read_text("utf-8")
    figures = []
    monkeypatch.setattr(plots, "save_figure", lambda figure, out: figures.append(figure))
    plots.draw_series(RunFolder(tmp_path).metrics(), [], tmp_path / "curves.png")
    first, *others = (axes.get_title() for axes in figures[0].axes)
    assert (first, [title for title in others if "Win" in title]) == ("Reward in an episode", [])


def test_predict_says_what_is_wrong_with_a_batch(tmp_path):
    train(tmp_path, "gym:CartPole-v1", success="truncated")
    player = wayword.load(tmp_path)
    assert player.predict(np.zeros((3, 4)))[0].shape == (3,)
    for shape in (3, 5), (2, 8):
        with pytest.raises(InputError, match=r"not a batch of observations .* expected \(N, 4\)"):
            player.predict(np.zeros(shape))
    with pytest.raises(InputError, match="not one observation"):
        player.act(np.zeros((2, 2)))


@pytest.mark.filterwarnings("ignore:THE TRANSITION CACHE")
def test_a_run_whose_cache_fails_a_check_starts_over(tmp_path, monkeypatch):
    monkeypatch.setenv("WAYWORD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("wayword.envs.montezuma.episode.MAX_STEPS", 20)
    honest, step = train(tmp_path / "honest", "montezuma/a1"), TransitionCache.step
    monkeypatch.setattr(TransitionCache, "step", lambda cache, state, _: step(cache, state, 4))
    misled = train(tmp_path / "misled", "montezuma/a1")
    assert misled["cache"]["dropped"]
    assert misled["weights_sha256"] == honest["weights_sha256"]
