"""Logs go to Minari and back, and what other libraries train on them can be scored."""

import shutil

import gymnasium as gym
import minari
import numpy as np
import pytest
from support import ROOT, save

import wayword


@pytest.fixture(scope="module")
def log(houses, tmp_path_factory):
    made = wayword.make_log(wayword.Dataset(houses).episodes("val_seen"), "noisy60").fraction(0.3)
    assert 0 < made.stopped.sum() < len(made)
    wayword.write_log(made, path := tmp_path_factory.mktemp("log") / "log.parquet")
    return path


@pytest.mark.parametrize("flat", ["--flat", "--no-flat"])
def test_a_log_comes_back_unchanged_and_its_environment_repeats_it(
    log, cli, tmp_path, monkeypatch, flat
):
    for _ in range(2):
        assert (
            cli(
                "nav", "export", log, "--format", "minari", flat, "--out", tmp_path / "mine-v0"
            ).code
            == 0
        )
    assert cli("nav", "import", tmp_path / "mine-v0", "--out", tmp_path / "back.parquet").code == 0
    assert (tmp_path / "back.parquet").read_bytes() == log.read_bytes()

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    dataset, ours = minari.load_dataset("mine-v0"), wayword.read_log(log)
    env = dataset.recover_environment(render_mode="rgb_array")
    for episode, name, stopped in zip(dataset, ours.ids, ours.stopped, strict=True):
        obs, _ = env.reset(options={"instr_id": name})
        assert obs in dataset.observation_space
        _, rewards, terminated, truncated, _ = zip(*map(env.step, episode.actions), strict=True)
        assert (list(rewards), terminated[-1]) == (episode.rewards.tolist(), stopped)
        assert list(truncated) == episode.truncations.tolist()
    assert (env.render() == (0x2C, 0xA0, 0x2C)).all(axis=2).any()


def test_a_folder_of_the_users_is_kept_and_a_bad_dataset_is_named(log, cli, tmp_path, world):
    save(tmp_path / "theirs/notes.json", {})
    export = "nav", "export", log, "--format", "minari", "--out"
    assert "already exists" in cli(*export, tmp_path / "theirs").err
    assert "no instruction" in cli(*export, tmp_path / "a", "--data", world, "--split", "val").err
    old = "nav", "export", ROOT / "tests/stored/log-1.parquet", "--format", "minari"
    assert "give --data" in cli(*old, "--out", tmp_path / "b").err
    back = "--out", tmp_path / "back.parquet"
    assert "not a Minari dataset" in cli("nav", "import", tmp_path / "theirs", *back).err
    assert cli(*export, tmp_path / "c").code == 0
    (tmp_path / "c/data/main_data.hdf5").write_bytes(b"cut")
    assert "cut short or damaged" in cli("nav", "import", tmp_path / "c", *back).err


def test_a_killed_export_is_rerun_and_leaves_nothing_behind(world, cli, tmp_path, monkeypatch):
    """The folder is copied in mid-export, which gives what a kill at that moment would leave."""
    log, out = tmp_path / "log.parquet", tmp_path / "mine-v0"
    wayword.write_log(wayword.make_log(wayword.Dataset(world).episodes("val"), "expert"), log)
    export, killed = ("nav", "export", log, "--format", "minari", "--out"), []

    def copy_before(function):
        def copying(*arguments):
            killed.append(shutil.copytree(out, tmp_path / f"killed-v{len(killed)}"))
            return function(*arguments)

        return copying

    with monkeypatch.context() as patch:
        patch.setattr(type(out), "replace", copy_before(type(out).replace))
        assert cli(*export, out).code == 0
    assert len(killed) == 2
    for folder in killed:
        assert cli("nav", "import", folder, "--out", tmp_path / "back.parquet").code == 2
        assert cli(*export, folder).code == 0
        assert not list(folder.rglob("*.partial"))
        assert minari.MinariDataset(folder / "data").total_steps == 8


def test_several_trajectories_of_one_instruction(world, cli, tmp_path):
    walks = [{"instr_id": "1_0", "trajectory": list(path)} for path in ("abcf", "abd", "abcf")]
    flags = "--data", world, "--split", "val", "--out", tmp_path / "log.parquet"
    assert cli("nav", "import", save(tmp_path / "walks.json", walks), *flags).code == 0
    log = wayword.read_log(tmp_path / "log.parquet")
    assert (log.ids, log.paths.lengths.tolist()) == (("1_0", "1_0/2", "1_0/3"), [4, 3, 4])
    assert (
        cli(
            "nav", "export", tmp_path / "log.parquet", "--format", "minari", "--out", tmp_path / "m"
        ).code
        == 0
    )
    assert cli("nav", "import", tmp_path / "m", "--out", tmp_path / "back.parquet").code == 0
    assert wayword.read_log(tmp_path / "back.parquet").fingerprint == log.fingerprint


def scored_both_ways(env, model, act, houses):
    """SR and the length of the paths: by `evaluate`, and by stepping the environment."""
    episodes = env.episodes.select(np.arange(10))
    successes, metres = [], []
    for name in episodes.ids:
        (obs, info), is_over = env.reset(options={"instr_id": name}), False
        places = [info["viewpoint"]]
        while not is_over:
            obs, _, terminated, truncated, info = env.step(act(obs))
            places.append(info["viewpoint"])
            is_over = terminated or truncated
        scan = episodes.graph.places[episodes.reference.start[episodes.find(name)]][0]
        points = episodes.graph.position[[episodes.graph.number[scan, place] for place in places]]
        successes.append(100 * info["is_success"])
        metres.append(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())
    views = wayword.Dataset(houses).views(episodes.graph)
    scores = wayword.evaluate(env.as_policy(model), episodes, views, protocols=["self-stop"])
    found = scores["protocols"]["self-stop"]
    assert (found["sr"], found["tl"]) == pytest.approx((np.mean(successes), np.mean(metres)))
    return found["tl"]


def test_a_stable_baselines_policy_scores_the_same_in_evaluate_and_in_the_env(houses):
    from stable_baselines3 import PPO

    env = gym.make("wayword/Navigation-v0", data=str(houses), split="val_seen")
    model = PPO("MultiInputPolicy", env, n_steps=8, batch_size=8, n_epochs=1, seed=0).learn(8)
    model.policy.action_net.bias.data[1:4] += 1  # Moves, of which some are masked.

    def act(obs):
        return model.predict(obs, deterministic=True)[0].item()

    assert scored_both_ways(env.unwrapped, model, act, houses) > 0


@pytest.mark.slow
def test_d3rlpy_fits_an_export_as_the_manual_shows(log, houses, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("nav", "export", log, "--format", "minari", "--out", "houses-random-v0").code == 0
    page = (ROOT / "docs/own-method.md").read_text("utf-8")
    code = next(b for b in page.split("```python\n") if b.startswith("import d3rlpy")).partition(
        "```"
    )[0]
    names = {}
    exec(code.replace("1000", "20").replace('"houses"', repr(str(houses))), names)
    model = names["model"]
    scored_both_ways(names["env"], model, lambda obs: model.predict(obs[None])[0], houses)
    assert model.grad_step == 20
