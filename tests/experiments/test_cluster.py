"""A study on two Ray nodes, and two studies in one folder."""

import os
import signal
import subprocess
import sys
import time
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from support import ROOT, read, summary_files

import wayword
from wayword.common.torch.checkpoint import load_checkpoint
from wayword.experiments.processes import start_worker

STUDY = """job = "shaping"
settings = { task = "toys:Stalling", reward = "toys:progress", steps = 512, envs = 4, rollout = 32 }
grid = { seed = [0, 1] }
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT / "tests")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    (tmp_path / "study.toml").write_text(STUDY)
    return ["study", "run", str(tmp_path / "study.toml"), "--device", "cpu", "--out"]


def start(*words):
    command = [sys.executable, *map(str, words)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, text=True, **pipes)


def weights(out):
    return sorted(read(file)["training"]["weights_sha256"] for file in summary_files(out))


def local_weights(folder, seeds):
    settings = {"task": "toys:Stalling", "reward": "toys:progress", "steps": 512, "envs": 4}
    runs = {seed: wayword.ShapeSettings(seed=seed, rollout=32, **settings) for seed in seeds}
    options = {"device": "cpu", "pictures": False}
    return sorted(
        wayword.train(runs[s], folder / str(s), **options)["weights_sha256"] for s in runs
    )


@pytest.mark.skipif(sys.platform == "win32", reason="Ray has no clusters on Windows")
def test_a_study_on_ray_survives_a_killed_worker_and_gives_the_local_weights(
    study, tmp_path, monkeypatch
):
    expected, stalled, out = local_weights(tmp_path, [0, 1]), tmp_path / "stalled", tmp_path / "out"
    monkeypatch.setenv("TOYS_STALL", str(stalled))
    with start(ROOT / "tests/ray_cluster.py") as cluster:
        address = cluster.stdout.readline().strip()
        assert address.startswith("127.0.0.1:"), cluster.stderr.read()
        with start("-m", "wayword", *study, out, "--ray", address) as driver:
            while driver.poll() is None and not (stalled.exists() and stalled.read_text()):
                time.sleep(0.05)
            assert driver.poll() is None, driver.stderr.read()
            # Ray's own worker process, in the middle of a run that has saved a checkpoint.
            os.kill(int(stalled.read_text()), signal.SIGKILL)
            table, log_text = driver.communicate(timeout=240)
        with start(
            "-m", "wayword", *study, tmp_path / "no", "--ray", address, "--gpus", 1, "--wait", 0
        ) as greedy:
            assert "no node of the cluster has" in greedy.communicate(timeout=240)[1]
    assert (driver.returncode, greedy.returncode, "missing" in table) == (0, 2, False), log_text
    assert "2 runs, of which 0 are finished" in log_text
    assert weights(out) == expected
    assert sum("resuming at step" in log.read_text() for log in out.glob("runs/*.log")) == 1


def test_two_commands_on_one_folder_share_each_run(study, tmp_path):
    (tmp_path / "study.toml").write_text(STUDY.replace("[0, 1]", "[0]"))
    commands = [start("-m", "wayword", *study, tmp_path / "out") for _ in range(2)]
    (first, _), (second, _) = (command.communicate(timeout=240) for command in commands)
    assert ([command.returncode for command in commands], first) == ([0, 0], second)
    assert weights(tmp_path / "out") == local_weights(tmp_path, [0])
    (log,) = (tmp_path / "out").glob("runs/*.log")
    assert log.read_text().count("512/512") == 1


class FakeRay:
    """A cluster with no node until a task has been waiting, as under an autoscaler."""

    def __init__(self):
        self.requests, self.polls = [], 0

    def nodes(self):
        self.polls += bool(self.requests)
        return [{"Alive": True, "Resources": {"CPU": 4, "GPU": 1}}] if self.polls > 2 else []

    def remote(self, **options):
        return lambda work: SimpleNamespace(remote=lambda request: self.requests.append(request))

    def wait(self, tasks):
        return tasks[:1], tasks[1:]

    def is_initialized(self):
        return True

    def get(self, task):
        return 0


@pytest.mark.parametrize(("gpus", "seen"), [(0, ""), (1, "0")])
def test_a_study_waits_for_an_autoscaler_and_hides_gpus_that_were_not_asked_for(
    study, tmp_path, monkeypatch, cli, gpus, seen
):
    (tmp_path / "study.toml").write_text(STUDY.replace("[0, 1]", "[0]"))
    monkeypatch.setitem(sys.modules, "ray", ray := FakeRay())
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    result = cli(*study, tmp_path / "out", "--ray", "auto", "--gpus", gpus)
    assert (result.code, "waiting up to 600 s" in result.err) == (0, True)

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(subprocess, "Popen", popen := Mock())
    start_worker(*ray.requests)
    assert popen.call_args.kwargs["env"]["CUDA_VISIBLE_DEVICES"] == seen


MARKING_ENV = """import pathlib, toys
class Env(toys.Corridor):
    steps = 0
    def step(self, action):
        self.steps += 1
        if self.steps == 100:
            pathlib.Path(__file__).with_name("reached").touch()
        return super().step(action)
"""


def test_a_worker_saves_when_stopped_where_terminate_kills_at_once(study, tmp_path, monkeypatch):
    (tmp_path / "marking_env.py").write_text(MARKING_ENV)
    text = STUDY.replace("[0, 1]", "[0]").replace("512", "10000000")
    (tmp_path / "study.toml").write_text(text.replace("toys:Stalling", "marking_env:Env"))
    monkeypatch.setattr("sys.path", sys.path[:])
    monkeypatch.setattr(subprocess.Popen, "terminate", subprocess.Popen.kill)
    sleep = time.sleep

    def interrupt_at_step_100(seconds):
        if (tmp_path / "reached").exists():
            (tmp_path / "reached").unlink()
            raise KeyboardInterrupt
        sleep(seconds)

    monkeypatch.setattr(time, "sleep", interrupt_at_step_100)
    with pytest.raises(KeyboardInterrupt):
        wayword.run_study(tmp_path / "study.toml", tmp_path / "out", device="cpu")
    (file,) = (tmp_path / "out").glob("runs/*/checkpoint.safetensors")
    # The first checkpoint is after one rollout, at step 32 of each of the 4 environments.
    assert load_checkpoint(file).state["step"] >= 4 * 100
