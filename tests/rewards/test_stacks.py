"""`add_reward` on environments that are wrapped for a learner."""

import gymnasium as gym
import numpy as np
import pytest
import stacks
from gymnasium.vector import AsyncVectorEnv
from gymnasium.wrappers import vector
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.vec_env import VecFrameStack, VecMonitor, VecNormalize
from stacks import Witness, dummy, is_faithful

from wayword import InputError, Watch, add_reward


@pytest.mark.parametrize("name", [name for name in stacks.STACKS if "copies" not in name])
def test_a_reward_gets_what_the_environment_gave(name):
    calls = []

    def reward(*transition):
        calls.append(is_faithful(*transition))
        return 0.0

    stacks.run(add_reward(stacks.STACKS[name](), reward), name)
    assert (set(calls), len(calls) >= 6) == ({1}, True)


@pytest.mark.parametrize("name", ["single", "next step", "same step", "stack round normaliser"])
def test_the_shaping_is_normalised_together_with_the_environments_reward(name):
    """A shaping of -14 on a reward of 7 must give exactly the negative of the unshaped reward."""
    bare, shaped = stacks.STACKS[name](), add_reward(stacks.STACKS[name](), lambda *_: -14.0)
    bare, shaped = ([step[1] for step in stacks.run(env, name)] for env in (bare, shaped))
    assert np.array(shaped) == pytest.approx(-np.array(bare))


def test_copies_with_their_own_normalisers_are_seen_through_or_refused_with_a_remedy():
    def observing():
        return gym.wrappers.NormalizeObservation(Witness())

    env = add_reward(stacks.sync("SameStep", observing), is_faithful)
    assert {tuple(step[1]) for step in stacks.run(env, "same step")} == {(8, 8)}
    for batch in AsyncVectorEnv([observing]), stacks.STACKS["normalised copies"]():
        with pytest.raises(InputError, match=r"call add_reward .*on each environment"):
            add_reward(batch, is_faithful)
        batch.close()


def test_the_environments_own_reward_is_told_apart_under_any_scale_and_shaping():
    inner = stacks.sync(make=lambda: add_reward(Witness(), lambda *_: 1.0, replace=True))
    env = add_reward(vector.TransformReward(inner, lambda rewards: 10 * rewards), lambda *_: 2.0)
    _, rewards, *_, info = stacks.run(env, "next step", 1)[0]
    assert (rewards[0], info["shaping"][0], info["unshaped_reward"][0]) == (12, 2, 7)


def shaped(env):
    return add_reward(env, is_faithful)


@pytest.mark.filterwarnings("error:Training and eval env")
@pytest.mark.parametrize("ours", [shaped, lambda env: Watch(env, objective=is_faithful)])
@pytest.mark.parametrize("depth", range(4))
def test_evaluation_on_the_same_stack_without_ours(ours, depth, tmp_path):
    def stack(at):
        env = dummy()
        for number, wrap in enumerate([VecMonitor, VecNormalize, lambda e: VecFrameStack(e, 2)]):
            env = wrap(ours(env) if number == at else env)
        return ours(env) if at == 3 else env

    model = PPO("MlpPolicy", stack(depth), n_steps=4, batch_size=8, n_epochs=1, device="cpu")
    model.learn(8, callback=(evaluation := EvalCallback(stack(None), eval_freq=4, verbose=0)))
    assert evaluation.last_mean_reward == 21
    # Its statistics are saved and set as those of any other.
    normaliser = model.get_vec_normalize_env()
    normaliser.training = False
    normaliser.save(tmp_path / "statistics")
    loaded = VecNormalize.load(tmp_path / "statistics", dummy())
    assert (loaded.training, loaded.obs_rms.count) == (False, pytest.approx(10, abs=0.01))


def test_a_spec_makes_the_reward_again_beneath_its_normaliser():
    bare = gym.wrappers.NormalizeReward(gym.make("CartPole-v1"))
    assert len(bare.spec.additional_wrappers) == 1
    again = gym.make(add_reward(bare, lambda *_: -2.0).spec)
    again.reset(seed=0)
    assert again.step(0)[1] < 0
