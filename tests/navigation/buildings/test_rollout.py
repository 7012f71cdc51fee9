import numpy as np
import pytest
from support import entry, names, write_data_folder

from wayword import Dataset, InputError
from wayword.navigation.buildings.policies import expert, explorer, noisy, random_walk
from wayword.navigation.buildings.rollout import Rules, rollout


def walks(policy, episodes, *rules, **more):
    paths = rollout(policy, episodes, rules=Rules(*rules, **more)).paths
    return [names(episodes.graph, paths.row(row)) for row in range(len(paths))]


def constant_policy(order):
    """A policy that ranks STOP and the candidates, in that order, by these logits."""
    return lambda seen, memory, token: (np.tile(order, (len(token), 1)), None)


def test_each_protocol_ends_an_episode_in_its_own_way(episodes):
    stopper = constant_policy([9, 0, 2, 1])
    assert walks(expert(episodes), episodes, "self-stop") == ["abcf", "abde"]
    # c is exactly 3 m from f, which is not near enough; d is 2 m from e.
    assert walks(expert(episodes), episodes, "beacon") == ["abcf", "abd"]
    assert walks(expert(episodes), episodes, "beacon", radius=4.5) == ["abc", "ab"]
    assert walks(stopper, episodes, "beacon") == ["a", "a"]
    assert walks(stopper, episodes, "beacon-no-stop", max_moves=5) == ["abcf", "abcfcf"]


def test_under_beacon_token_the_agent_must_stop_itself(episodes):
    teacher = expert(episodes)

    def obeys_the_token(seen, memory, token):
        logits, memory = teacher(seen, memory, token)
        logits[token == 0, 0] = 9
        return logits, memory

    assert walks(teacher, episodes, "beacon-token") == ["abcf", "abde"]
    assert walks(obeys_the_token, episodes, "beacon-token") == ["abcf", "abd"]
    assert walks(obeys_the_token, episodes, "self-stop") == ["abcf", "abde"]


def test_forbidding_revisits_still_lets_an_agent_out_of_a_dead_end(episodes):
    first = constant_policy([-9, 3, 2, 1])
    assert walks(first, episodes, max_moves=4)[0] == "ababa"
    assert walks(first, episodes, "self-stop", "forbid", max_moves=7)[0] == "abcfcbde"


def test_an_isolated_start_can_only_stop(tmp_path):
    episodes = Dataset(write_data_folder(tmp_path, [entry(1, "g"), entry(2, "ab")])).episodes("val")
    assert walks(random_walk(), episodes, max_moves=1) == ["g", "ab"]


def test_odometry_is_in_the_frame_of_the_start(tmp_path):
    facing_x = entry(1, "abde", heading=np.pi / 2)
    episodes, seen = Dataset(write_data_folder(tmp_path, [facing_x])).episodes("val"), []
    teacher = expert(episodes)
    rollout(lambda *given: seen.append(given[0]) or teacher(*given), episodes)
    positions = [observation.walk.position[0] for observation in seen]
    np.testing.assert_allclose(positions, [(0, 0, 0), (0, 2, 0), (-2, 2, 0), (-2, 0, 0)], atol=1e-9)
    assert seen[3].walk.travelled == pytest.approx([6])
    # At b, facing c: a is behind and visited, and d is to the left.
    assert np.abs(seen[1].turn[0, :2]) == pytest.approx([np.pi, 0])
    assert seen[1].turn[0, 2] == pytest.approx(-np.pi / 2)
    assert seen[1].visited[0].tolist() == [True, False, False]


def test_the_expert_follows_a_path_that_loops_through_its_goal(tmp_path):
    episodes = Dataset(write_data_folder(tmp_path, [entry(1, "abdedbcb")])).episodes("val")
    assert walks(expert(episodes), episodes) == ["abdedbcb"]


def test_the_expert_returns_to_the_path_after_noise(houses):
    episodes = Dataset(houses).episodes("train")
    policy = noisy(expert(episodes), np.full(len(episodes), 0.3))
    walked = rollout(policy, episodes, rules=Rules(max_moves=100), batch_size=500)
    assert walked.stopped.all()
    assert (walked.paths.end == episodes.goal).all()
    assert walked.paths.lengths.mean() > episodes.reference.lengths.mean() + 2


def test_the_explorer_revisits_only_when_it_must(episodes):
    many = episodes.select(np.zeros(50, dtype=int))
    assert set(walks(explorer(), many, max_moves=4)) == {"abcfc", "abded"}
    assert "abab" in walks(random_walk(), many, max_moves=3)


@pytest.mark.parametrize(
    ("logits", "message"), [([0, 1], r"shape \(2, 2\)"), ([np.nan] * 4, "NaN")]
)
def test_bad_logits_are_named(episodes, logits, message):
    with pytest.raises(InputError, match=message):
        rollout(constant_policy(logits), episodes)
