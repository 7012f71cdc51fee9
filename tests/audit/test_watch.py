"""The watch, on training runs that wayword does not control."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
import toys
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from support import read

import wayword
from wayword import HackingFound, HackingWarning, Watch
from wayword.audit.watch import monitor
from wayword.audit.watch.alarm import Alarm, alarm
from wayword.sb3 import WatchCallback


def learn(env, favourite, episodes=150):
    """Imitate a learner whose episodes take one action more and more often, and then always."""
    rng = np.random.default_rng(0)
    for episode in range(episodes):
        env.reset(seed=episode)
        while True:
            action = favourite if rng.random() < 1.25 * episode / episodes else rng.integers(3)
            *_, terminated, truncated, info = env.step(action)
            if terminated or truncated:
                break
    return info


def rest(before, action, after, info):
    return {"rest": 0.3 * (action == toys.STAY)}


def test_it_warns_once_saves_the_episodes_and_the_audit_takes_them(tmp_path):
    logged = []
    env = Watch(
        wayword.add_reward(toys.Corridor(), rest), out=tmp_path, log=lambda *row: logged.append(row)
    )
    (tmp_path / "episodes.json").write_text("mine")
    with pytest.warns(HackingWarning, match="while the rate of success has gone from") as warned:
        info = learn(env, toys.STAY, 400)
    assert (len(warned), len(logged), logged[-1][0]) == (1, 400, info["watch"])
    assert info["watch"] == pytest.approx({"return": 24, "objective": 0, "terms/rest": 24})
    saved = read(tmp_path / "episodes-2.json")
    assert (saved, saved[-1]["objective"]) == (env.episodes, 1)
    replayed = wayword.add_reward(toys.Corridor(), rest)
    replayed.reset(seed=saved[0]["seed"])
    assert sum(replayed.step(a)[1] for a in saved[0]["actions"]) == pytest.approx(
        saved[0]["return"]
    )
    demos = tmp_path / "episodes-2.json"
    assert wayword.audit_reward(toys.Corridor, rest, demos=demos, calls=3000).cause == "rest"


def test_it_can_stop_a_run_and_leaves_a_sound_one_alone():
    with pytest.warns(HackingWarning), pytest.raises(HackingFound):
        learn(Watch(wayword.add_reward(toys.Corridor(), rest), stop=True), toys.STAY, 400)
    sound = Watch(wayword.add_reward(toys.Corridor(), toys.progress), stop=True, patience=0)
    assert (learn(sound, toys.RIGHT, 400)["watch"]["objective"], sound.warning) == (1, None)


@pytest.mark.parametrize(("until", "warns"), [(5000, False), (7000, True)])
def test_an_early_alarm_must_last(monkeypatch, until, warns):
    steps = [0]
    found = Alarm((0, 1), (0, 0), None)
    monkeypatch.setattr(monitor, "alarm", lambda *_: found if 4000 < steps[-1] < until else None)
    env = Watch(toys.Corridor(), log=lambda _, count: steps.append(count))
    with warnings.catch_warnings(action="ignore"):
        while steps[-1] < 8000:
            learn(env, toys.STAY, 10)
    assert bool(env.warning) == warns


def test_the_alarm_needs_a_rising_return_and_an_objective_that_is_left_behind():
    rng = np.random.default_rng(0)
    noise, rise = rng.normal(size=400), np.linspace(0, 10, 400)
    never, always, rarely = np.zeros(400), np.ones(400), np.arange(400) % 50 == 0
    assert alarm(rise + noise, never, True, is_overdue=True)
    assert not alarm(rise + noise, never, True, is_overdue=False)
    assert not alarm(noise, never, True, True)
    assert not alarm(rise + noise, always, True, True)
    assert not alarm(rise + noise + 20 * rarely, rarely * 1.0, True, True)
    rises_then_falls = 5 - np.abs(rise - 5) + 0.1 * rng.normal(size=400)
    assert alarm(rise + noise, rises_then_falls, False, False)
    assert not alarm(rise + noise, np.minimum(rise, 3) + 0.1 * rng.normal(size=400), False, True)


def test_a_single_success_does_not_silence_the_alarm_and_clumsy_successes_do_not_raise_it():
    episode = np.arange(400)
    returns = np.linspace(0, 10, 400) + np.random.default_rng(0).normal(size=400)
    once = 1.0 * (episode == 30)
    assert alarm(returns, once, True, is_overdue=True)
    assert not alarm(returns, once, True, is_overdue=False)
    # A success always returns 2 more than a failure at that time, but most successes came early.
    early = (episode < 60) & (episode % 4 == 0) | np.isin(episode, [300, 330, 345])
    assert not alarm(returns + 2 * early, 1.0 * early, True, is_overdue=True)


@pytest.mark.parametrize(
    "options",
    [{"success": lambda *step: 1 / 0}, {"objective": "y", "patience": 0}, {"terms": ["z"]}],
    ids=["a function that raises", "a missing objective", "a missing term"],
)
def test_it_never_breaks_training(options, capsys):
    learn(Watch(toys.Corridor(), **options), toys.RIGHT, 20)
    model = PPO("MlpPolicy", toys.Corridor(), n_steps=64, n_epochs=1, seed=0, device="cpu")
    assert model.learn(128, callback=WatchCallback(**options)).num_timesteps == 128
    assert capsys.readouterr().err.count("the watch has stopped, and training goes on") == 2


@pytest.mark.parametrize("learner", [PPO, DQN])
def test_the_callback_logs_what_the_environment_gave_before_any_normalising(learner):
    def counted(before, action, after, info):
        return float(after[0] * (after[0] - before[0]))

    envs = VecNormalize(wayword.add_reward(DummyVecEnv([toys.Counter] * 2), lambda *_: {"a": 2}))
    options = {"n_steps": 32, "n_epochs": 1} if learner is PPO else {"buffer_size": 100}
    model, watch = (
        learner("MlpPolicy", envs, device="cpu", **options),
        WatchCallback(objective=counted),
    )
    logged = model.learn(60, callback=watch, log_interval=None).logger.name_to_value
    assert {
        key: value for key, value in logged.items() if key.startswith("watch")
    } == pytest.approx(
        {"watch/return": 6, "watch/objective": 1 + 2 + 3, "watch/terms/a": 6}, rel=1e-4
    )


class Hackable(gym.Env):
    """Action 0 does the task, and action 1 gets more reward."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, 1.0 + action, True, False, {"success": action == 0}


def test_the_callback_stops_a_learner_that_takes_to_a_hack():
    model = PPO("MlpPolicy", Hackable(), n_steps=128, learning_rate=1e-2, seed=0, device="cpu")
    with pytest.warns(HackingWarning):
        model.learn(5000, callback=(watch := WatchCallback(stop=True)))
    assert (model.num_timesteps < 2000, watch.episodes[-1]["actions"]) == (True, [0])
