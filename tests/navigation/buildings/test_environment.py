import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from support import POINTS, write_features

from wayword import InputError, NavigationEnv


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("views", ["captions", "none", "f.tsv"])
def test_the_environment_passes_gymnasiums_checks(world, views):
    write_features(world / "features/f.tsv", {("s", name): np.ones((36, 3)) for name in POINTS})
    env = NavigationEnv(world, "val", views)
    check_env(env, skip_render_check=True)
    extra = {"captions": {"captions"}, "none": set(), "f.tsv": {"features"}}[views]
    assert set(env.reset()[0]) == {"instruction", "action_mask", "candidates", "position", *extra}


@pytest.mark.parametrize(
    ("reward", "expected"), [("success", [0, 0, 0, 1]), ("progress", [2, 2, 3, 1])]
)
def test_an_episode_matches_values_worked_by_hand(world, reward, expected):
    env = NavigationEnv(world, "val", reward=reward)
    env.reset(options={"instr_id": "1_0"})
    steps = [env.step(action) for action in (1, 2, 2, 0)]
    assert [step[1:4] for step in steps] == list(
        zip(expected, [False] * 3 + [True], [False] * 4, strict=True)
    )
    at_b, info = steps[0][0], steps[0][4]
    assert at_b["action_mask"].tolist() == info["action_mask"].tolist() == [1] * 4 + [0] * 10
    np.testing.assert_allclose(
        at_b["candidates"][1:4], [[0, 0, 2, 0, 2], [-np.pi / 2, 0, 2, 0, 0], [0] * 5], atol=1e-6
    )
    assert (info["captions"][2], steps[-1][4]["is_success"]) == ("b sector 2", True)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)


def test_a_masked_action_stands_still_until_the_move_limit(world):
    env = NavigationEnv(world, "val")
    env.reset(seed=0)
    assert not env.action_masks()[5]
    steps = [env.step(5) for _ in range(15)]
    assert [step[3] for step in steps] == [False] * 14 + [True]
    assert (steps[-1][4]["viewpoint"], steps[-1][4]["is_success"]) == ("a", False)


def test_splits_share_their_spaces_and_words_and_a_test_split_is_refused(houses):
    train, unseen = NavigationEnv(houses), NavigationEnv(houses, "val_unseen")
    assert train.observation_space == unseen.observation_space
    assert train.vocabulary.words == unseen.vocabulary.words
    assert len({train.reset(seed=seed)[1]["instr_id"] for seed in (1, 1, 2)}) == 2
    with pytest.raises(InputError, match="only a start"):
        NavigationEnv(houses, "test")


def test_the_environment_runs_in_a_vector_environment(houses):
    envs = gymnasium.vector.SyncVectorEnv([lambda: NavigationEnv(houses, "val_seen")] * 2)
    envs.reset(seed=0)
    obs, _, terminated, _, _ = envs.step(np.array([0, 1]))
    assert terminated.tolist() == [True, False]
    assert obs["position"].any(axis=1).tolist() == [False, True]
