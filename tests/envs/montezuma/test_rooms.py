import ale_py
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import SyncVectorEnv
from lockstep import WINS

import wayword
from wayword.envs.montezuma import ram
from wayword.envs.montezuma.emulator import Emulator
from wayword.envs.montezuma.rooms import ACTIONS, LEFT, NOOP, RIGHT, ROOMS


def room(name="a1", **options):
    env = wayword.make_env(f"montezuma/{name}", **{"sticky": False} | options)
    env.reset(seed=0)
    return env


@pytest.mark.parametrize(("name", "final_score"), [("a1", 1000), ("a2", 300), ("b3", 3000)])
def test_a_known_win_wins_here_and_on_the_bare_emulator(name, final_score):
    env = room(name)
    steps = [env.step(action) for action in WINS[name]]
    assert [step[2] for step in steps].index(True) == len(steps) - 1
    assert (steps[-1][1], steps[-1][4]["score"], steps[-1][4]["success"]) == (1, final_score, True)
    assert all(env.observation_space.contains(step[0]) for step in steps)

    ale = Emulator(ROOMS[name]).ale
    for action, (*_, info) in zip(WINS[name], steps, strict=True):
        lives, score = ale.lives(), ale.act(getattr(ale_py.Action, ACTIONS[action].upper()))
        for _ in range(15 * (ale.lives() < lives)):
            ale.act(ale_py.Action.NOOP)
        memory = ale.getRAM()
        assert (memory[42], memory[43], ale.lives()) == (info["x"], info["y"], info["lives"])
    assert score == final_score


def test_an_episode_ends_on_leaving_on_the_last_life_or_after_1200_steps():
    env = room()
    assert env.step(RIGHT)[1:4] == (0, True, False)
    env.reset()
    assert [env.step(NOOP)[2:4] for _ in range(1200)] == [(False, False)] * 1199 + [(False, True)]
    env, lives = room("a2"), []
    while not (step := env.step(LEFT))[2]:
        lives.append(step[4]["lives"])
    assert (sorted(set(lives)), step[4]["lives"], step[4]["success"]) == (
        [1, 2, 3, 4, 5, 6],
        0,
        False,
    )


def test_a_quarter_of_actions_stick_and_the_seed_says_which():
    env = room("a2", sticky=True)

    def stuck(seed):
        env.reset(seed=seed)
        executed, flags = 0, []
        for _ in range(600):
            chosen = 2 - executed  # Up, or nothing: whichever was not just done.
            executed = env.step(chosen)[4]["action"]
            flags.append(executed != chosen)
        return flags

    assert stuck(1) == stuck(1) != stuck(2)
    assert np.mean(stuck(1) + stuck(2)) == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize("obs", ["state", "pixels"])
def test_it_keeps_to_gymnasiums_contract(obs):
    env = room(obs=obs, sticky=True, render=obs == "pixels")
    check_env(env, skip_render_check=True)
    assert env.observation_space.contains(env.reset()[0])


def test_a_restore_leaves_nothing_stale():
    emulator, actions = Emulator(ROOMS["b3"]), WINS["b3"][:100]
    memories = []
    for _ in range(2):
        emulator.ale.restoreState(emulator.start)
        memories.append([(emulator.step(a), emulator.ale.getRAM().tobytes()) for a in actions])
    assert memories[0] == memories[1]
    assert ram.read(memories[0][0][0], ram.ROOM) == 5

    env = room(obs="pixels", render=True)
    first, picture = env.reset()[0], env.render()
    assert env.step(RIGHT)[2]
    assert (env.render() != picture).mean() > 0.01, "it should now show the next room"
    assert (env.reset()[0] == first).all()
    assert (env.render() == picture).all()
    moved = env.step(LEFT)[0]
    assert (moved[:3] == first[:3]).all()
    assert (moved[3] != first[3]).any()


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("obs", ["state", "pixels"])
def test_the_batch_is_gymnasiums_own_vector_of_single_rooms(mode, obs):
    ours = wayword.make_env("montezuma/a1", 2, obs=obs, sticky=False, autoreset_mode=mode)
    theirs = SyncVectorEnv([lambda: room(obs=obs)] * 2, autoreset_mode=mode)
    assert (ours.reset(seed=3)[0] == theirs.reset(seed=3)[0]).all()
    endings = 0
    for actions in np.random.default_rng(0).integers(8, size=(60, 2)):
        (*found, info), (*expected, their_info) = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(found, expected)
        np.testing.assert_equal(info["x"], their_info["x"])
        assert info.keys() == their_info.keys()
        for row in np.flatnonzero(info.get("_final_obs", [])):
            np.testing.assert_equal(info["final_obs"][row], their_info["final_obs"][row])
            assert info["final_info"]["x"][row] == their_info["final_info"]["x"][row]
        endings += found[2].sum()
    assert endings > 3


def test_misuse_is_named():
    with pytest.raises(wayword.InputError, match="from 0 to 7"):
        room().step(-1)
    batch = wayword.make_env("montezuma/a1", 1, sticky=False, autoreset_mode="Disabled")
    batch.reset()
    batch.step([RIGHT])
    with pytest.raises(wayword.InputError, match="reset the rooms"):
        batch.step([RIGHT])
