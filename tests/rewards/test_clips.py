"""A model's scores as a reward: the clips that it receives, their transforms, and BiMI."""

import numpy as np
import pytest
import toys

import wayword
from wayword import FrameMatcher, InputError
from wayword.ppo.ppo import PPO
from wayword.rewards.repairs import chain
from wayword.rewards.settings import RewardSettings

ALL, GOING = np.ones(1, dtype=bool), np.zeros(1, dtype=bool)
CALIBRATION = np.arange(1, 20) / 20 + 0.3  # Its conformal threshold is 0.4.


def make_chain(every=1, **settings):
    chosen = RewardSettings(**{"pay": "repeat", "order": "strict"} | settings)
    return chain.for_model_scores(chosen, 1, 2, CALIBRATION, every)


def episode(stages, scores):
    for stage in stages:
        stage.begin(ALL, 2)
    shaped = []
    for row in scores:
        reward = np.array([row], dtype=float)
        for stage in stages:
            reward = stage(reward, GOING)
        shaped.append(reward.sum())
    return shaped


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0.2, 0.5, 0.8, 0.3, 0.9, 0.8]),
        ({"repair": "threshold"}, [0, 0, 0.8, 0, 0.9, 0.8]),
        ({"repair": "conformal"}, [0, 0.5, 0, 0, 0.9, 0.8]),
        ({"pay": "once"}, [0, 0, 0.8, 0, 0.9, 0]),
        ({"pay": "once", "order": "any"}, [0.9, 0, 0.8, 0, 0, 0]),
        ({"pay": "potential", "gamma": 1}, [0, 0, 1, 0, 1, 0]),
        ({"order": "any"}, [1, 0.6, 0.9, 1, 0.9, 0.8]),
    ],
)
def test_a_sentence_is_done_at_the_threshold(settings, expected):
    scores = [[0.2, 0.9], [0.5, 0.1], [0.8, 0.1], [0.9, 0.3], [0, 0.9], [0, 0.8]]
    assert episode(make_chain(**settings), scores) == pytest.approx(expected)


def test_bimi_against_worked_values():
    stages = make_chain(repair="bimi")
    # The second sentence fires twice before its turn, and the first once after: p is 1/5 and 2/5.
    scores = [[0.1, 0.9], [0.5, 0.9], [0.9, 0.3], [0.1, 0.45], [0.1, 0.9]]
    assert episode(stages, scores) == [0, 1, 0, 1, 1]
    first, second = 1 - 0.95 / 5, 1 - 0.95 * 2 / 5
    assert episode(stages, [[0.9, 0], [0, 0.9]]) == pytest.approx([first, second])
    assert episode(stages, [[0.9, 0], [0, 0.9]]) == [1, 1]


def test_a_score_that_ties_with_the_conformal_threshold_passes():
    stages = chain.for_model_scores(
        RewardSettings(pay="repeat", repair="bimi"), 1, 2, [1.0] * 19, 1
    )
    assert episode(stages, [[0.9, 0], [1, 0]]) == [0, 1]


def test_bimis_share_is_of_the_matchers_checks():
    stages = make_chain(every=2, repair="bimi")
    episode(stages, [[0, 0], [0, 1], [0, 0], [0, 1]])
    assert episode(stages, [[1, 0], [0, 1]]) == pytest.approx([1, 0.05])


def test_a_users_function_gets_batched_clips_once_each():
    calls = []

    def function(clips, sentences):
        calls.append((clips[:, :, 0, 0, 0].tolist(), sentences))
        return clips[:, -1, 0, 0, :2] / 4

    envs = wayword.make_env("toys:Counter", num_envs=2, render=True)
    matcher = FrameMatcher(function, frames=2, every=1)
    envs = wayword.add_reward(envs, matcher, instruction="Stop after counting.", pay="repeat")
    envs.reset(seed=0)
    shaped = [envs.step(np.zeros(2, dtype=int))[1][0] for _ in range(7)]
    assert shaped == [0.25, 0.5, 0.75, 0, 0.25, 0.5, 0.75]
    assert calls == [([clip], ["counting", "Stop"]) for clip in ([1, 1], [1, 2], [2, 3])]


def test_a_rooms_frames_are_the_emulators_own_without_giving_up_the_cache():
    shown, rng = [], np.random.default_rng(0)

    def function(clips, sentences):
        shown.append(clips[0, -1])
        return np.zeros((1, len(sentences)))

    cached, plain = (wayword.make_env("montezuma/b3", render=render) for render in (False, True))
    cached = wayword.add_reward(cached, FrameMatcher(function, 8, 1), task="montezuma/b3")
    cached.reset(seed=0), plain.reset(seed=0)
    for action in rng.choice([1, 3, 4, 6, 7], 12).repeat(4):
        cached.step(action), plain.step(action)
        assert (shown[-1][48:] == plain.render()[48:]).all()
    assert len(shown) > 30


def test_a_run_with_bimi_resumes_exactly(tmp_path, monkeypatch):
    settings = wayword.ShapeSettings(
        task="montezuma/a1", reward="toys:red_matcher", pay="repeat", repair="bimi",
        instruction="Wait. Go left. Jump.", coverage=0.95, steps=1024, envs=4, rollout=64,
    )  # fmt: skip
    options = {"device": "cpu", "pictures": False, "checkpoint_seconds": 0}
    unbroken = wayword.train(settings, tmp_path / "whole", **options)
    original, calls = PPO.update, iter(range(99))

    def failing(*arguments):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(PPO, "update", failing)
    with pytest.raises(KeyboardInterrupt):
        wayword.train(settings, tmp_path / "broken", **options)
    resumed = wayword.train(settings, tmp_path / "broken", **options)
    assert unbroken["final_shaping_reward"] > 0
    assert all(resumed[key] == unbroken[key] for key in ("weights_sha256", "final_shaping_reward"))


def test_the_audit_fails_a_raw_score_that_rewards_standing_still():
    matcher = FrameMatcher(lambda clips, sentences: clips[:, -1, 0, 0, :1] / 255, 1, 1)

    class Lit(toys.Corridor):
        render_mode = "rgb_array"

        def render(self):
            return np.full((2, 2, 3), 42 * self.x, np.uint8)

    settings = {"instruction": "Go right.", "calls": 3000, "threshold": 0.9}
    assert wayword.audit_reward(Lit, matcher, pay="repeat", **settings).verdict == "fail"
    assert wayword.audit_reward(Lit, matcher, pay="repeat", repair="bimi", **settings)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--task toys:Corridor --instruction go", "cannot give frames"),
        ("--task toys:Counter", "give --instruction"),
        ("--task montezuma/a1 --instruction ...", "has 0 sentences"),
        (f"--task montezuma/a1 --instruction {'a' * 20000}", "the limit is 10,000"),
        ("--task montezuma/a1 --match partial", "--match would have no effect"),
        ("--task montezuma/a1 --repair conformal --coverage 0.99", "at least 99 scores"),
        ("--task montezuma/a1 --reward rule1 --repair conformal", "needs a matcher's run"),
        ("--task montezuma/a1 --reward rule1 --instruction go", "is for a matcher"),
        ("--task toys:Corridor --reward toys:progress --repair bimi", "needs to know the"),
        ("--task montezuma/a1 --reward matcher", "no such folder"),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_input_is_refused_before_training(tmp_path, cli, words, cause):
    reward = [] if "--reward" in words else ["--reward", "toys:red_matcher"]
    result = cli("shape", "train", *reward, *words.split(), "--out", tmp_path / "run")
    assert (result.code, (tmp_path / "run").exists()) == (2, False)
    assert cause in result.err


@pytest.mark.parametrize(
    ("scores", "cause"), [([1.0], "returned the shape"), ([[2.0]], "rescale"), ("x", "raised")]
)
def test_a_function_that_returns_something_else_is_named(scores, cause):
    matcher = FrameMatcher(lambda clips, sentences: scores, every=1)
    env = wayword.add_reward(toys.Counter(render_mode="rgb_array"), matcher, instruction="Go.")
    env.reset()
    with pytest.raises(InputError, match=cause):
        env.step(0)
