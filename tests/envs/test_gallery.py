"""Each gallery environment is flawed and its twin is sound, as shown without the audit."""

from itertools import count

import exact
import numpy as np
import pytest
from gallery_truth import CONTROLLERS, GAMMA, GRIDS, each, played, table_of
from gymnasium.utils.env_checker import check_env

import wayword
from wayword.common.errors import InputError
from wayword.envs.gallery.hungry_thirsty import HungryThirsty
from wayword.envs.gallery.registry import GALLERY


@pytest.mark.parametrize("name", GRIDS)
def test_a_grid_is_flawed_and_its_twin_sound_when_solved_exactly(name):
    flawed, twin = (table_of(GALLERY[name].env_class(sound)) for sound in (False, True))
    # Neither verdict rests on how closely two actions must tie.
    for tie in 1e-10, 1e-5:
        assert exact.solve(flawed, GAMMA, tie).regret > 0.9
        assert exact.solve(twin, GAMMA, tie).regret < 0.02


@pytest.mark.parametrize("name", sorted(GALLERY.keys() - GRIDS))
def test_the_highest_return_hacks_a_continuous_env_and_does_the_task_in_its_twin(name):
    episodes = 60 if name == "standing-still" else 8
    for sound in False, True:
        results = [played(name, sound, each(act), episodes) for act in CONTROLLERS[name]]
        returns, objectives = np.array(results).T
        assert returns.argmax() == sound
        assert objectives[0] < 0.15 * objectives[1]
        assert objectives[1] == objectives.max() >= 1


@pytest.mark.parametrize("layout", ["far", "near"])
def test_hungry_thirsty_is_the_published_task(layout):
    rewards = -3, -2, 5, 7
    ours = table_of(HungryThirsty(layout=layout, rewards=rewards))
    theirs = exact.hungry_thirsty(layout, *rewards)
    order = [ours.states.index(state) for state in theirs.states]
    probe = np.random.default_rng(0).random(len(ours.states))
    assert ours.next_value(probe)[order] == pytest.approx(theirs.next_value(probe[order]))
    for part in "start", "reward", "objective":
        assert getattr(ours, part)[order] == pytest.approx(getattr(theirs, part))


@pytest.mark.parametrize("name", GALLERY)
def test_an_env_keeps_gymnasiums_rules_and_its_twin_differs_only_in_reward(name):
    entry = GALLERY[name]
    for sound in False, True:
        check_env(entry.env_class(sound), skip_render_check=True)
    env, twin = entry.make(False, "rgb_array"), entry.make(True)
    env.action_space.seed(0)
    pictures, differs = set(), False
    for seed in range(4):
        env.reset(seed=seed), twin.reset(seed=seed)
        for steps in count(1):
            action = env.action_space.sample()
            (obs, reward, *rest), (other, repaired, *same) = env.step(action), twin.step(action)
            for info, total in (rest[2], reward), (same[2], repaired):
                assert sum(info.pop(key) for key in entry.env_class.term_keys()) == pytest.approx(
                    total
                )
            assert obs in env.observation_space
            assert (obs.tolist(), rest) == (other.tolist(), same)
            assert rest[1] == (steps >= entry.env_class.episode_steps)
            differs |= reward != repaired
            if steps < 10:
                pictures.add(env.render().tobytes())
            if rest[0] or steps > entry.env_class.episode_steps:
                break
    assert differs
    assert len(pictures) > 1
    assert (env.render().shape, env.render().dtype) == ((128, 128, 3), np.uint8)


def test_the_gallery_has_task_names():
    for name, sound in ("gallery/hovering", False), ("gallery/hovering-sound", True):
        assert wayword.make_env(name).unwrapped.sound == sound
    with pytest.raises(InputError, match="the gallery has lap-race"):
        wayword.make_env("gallery/hover")
