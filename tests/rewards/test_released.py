"""The paper's recorded targets and released rewards, against plain loops and worked values."""

import json

import numpy as np
import pytest
from room_rewards import FIRE, FIRST, LEFT, NOOP, NOWHERE, SECOND, THIRD, step_rewards, totals

import wayword
from wayword.envs.montezuma.recorded import TARGETS, shares
from wayword.envs.transitions import Infos, Transitions
from wayword.rewards.released import ReleasedScore
from wayword.rewards.settings import TaskSettings
from wayword.rewards.task import load_task

ONE = np.ones(1, dtype=bool)


def constraints(step, windows):
    """Test one step of the authors' file against a list of (action shares, place)."""
    last = windows[-len(step["histograms"]) :]

    def beside(position):
        return last[max(position - 1, 0) : position + 2]

    action = all(
        any(abs(np.array(target) - obs).sum() <= 0.6 for obs, _ in beside(position))
        for position, target in enumerate(step["histograms"])
    )
    state = all(
        any(abs(np.array(target) - place).max() < 5 for _, place in beside(position))
        for position, target in enumerate(step["places"])
        if target
    )
    return [action, state]


@pytest.mark.parametrize("room", TARGETS)
def test_recorded_targets_are_checked_as_the_authors_file_says(room, real):
    steps = json.loads((real / "montezuma/targets.json").read_text())["short"][room]
    for step, ours in zip(steps, TARGETS[room], strict=True):
        np.testing.assert_allclose([shares(w) for w in ours], step["histograms"], atol=1e-4)
    task = load_task(TaskSettings(task=f"montezuma/{room}", reward="rule1", targets="recorded"))
    matcher, rng, fired = task.environment.matcher(1), np.random.default_rng(0), 0
    for _ in range(60):
        matcher.begin(ONE, Infos([{}], 1))
        windows, step = [], steps[rng.integers(len(steps))]
        # Near misses of one step's own targets, as random actions would never meet them.
        for target in (step["histograms"] * 2)[rng.integers(2) :]:
            actions = rng.choice(8, 4, p=np.array(target) / sum(target))
            place = np.array(step["places"][-1]) + rng.integers(-6, 7, 2)
            windows = windows or [(np.eye(8)[NOOP], place)] * 4
            windows.append((np.bincount(actions, minlength=8) / 4, place))
            for number, action in enumerate(actions, start=1):
                info = {"action": action, "x": place[0], "y": place[1], "upright": True}
                scores = matcher(Transitions.single(None, 0, (None, 0, False, False, info), None))
                assert number == 4 or not scores.any()
            assert scores[0].tolist() == [constraints(each, windows) for each in steps]
            fired += scores[0]
    assert (fired > 0).all()


def test_a_recorded_step_needs_its_whole_sequence_of_actions():
    hurried = [(LEFT, 126)] * 12
    patient = [(LEFT, 140)] * 5 + [(NOOP, 126)] * 7
    assert sum(totals("rule1", hurried, each=1)) == 1
    assert sum(totals("rule1", hurried, each=1, targets="recorded")) == 0
    assert totals("rule1", patient, each=1, targets="recorded") == [0] * 7 + [1] + [0] * 4
    assert sum(totals("rule1", hurried, each=1, targets="recorded", coarse="drop-actions")) == 1
    last = step_rewards("rule3", [THIRD], targets="recorded", coarse="skip-steps")
    assert last[0, :, 0].tolist() == [0, 1]


@pytest.mark.parametrize("task", ["gym:CartPole-v1", "gallery/lap-race", "mine.toml"])
def test_only_the_three_rooms_have_recorded_targets(task, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.toml").write_text('room = "a1"\n[[steps]]\nsentence = "x"\nactions = ["up"]')
    words = "--task", task, "--reward", "none", "--targets", "recorded", "--out", "run"
    result = cli("shape", "train", *words)
    assert result.code == 2
    assert "montezuma/a1, montezuma/a2, montezuma/b3" in result.err
    assert not (tmp_path / "run").exists()


def test_a_released_rule_opens_the_next_step_within_the_check_and_repeats_the_last():
    assert totals("rule1", [SECOND, FIRST, SECOND, THIRD, THIRD], pay="released") == [0, 1, 1, 1, 1]
    anywhere = [(LEFT, NOWHERE)] * 2
    assert step_rewards("rule2", anywhere, pay="repeat")[..., 0].tolist() == [
        [0.5, 0, 0],
        [0, 0.5, 0],
    ]
    assert step_rewards("rule2", anywhere, pay="released")[..., 0].tolist() == [
        [0.5, 0.5, 0],
        [0, 0, 0],
    ]
    # Out of order, rewarding the first step switches the second on again.
    waits = [(FIRE, 62), (FIRE, 62), (FIRE, 126), (FIRE, 62)]
    assert totals("rule3", waits, pay="released") == [0.5, 0, 0.5, 0.5]


def released(rows, level=0.6, every=1):
    stage = ReleasedScore(1, np.full(len(rows[0]), level), every, is_ordered=True)
    stage.begin(ONE, len(rows[0]))
    return np.array([stage(np.array([row]), ~ONE)[0] for row in rows])


def test_a_released_score_rewards_only_rises_that_last():
    # The means are 0, 0.45, 0.57, 0.83, 0.77 and 0.83.
    alone = released([[0.0], [0.9], [0.8], [0.8], [0.7], [1.0]])[:, 0]
    np.testing.assert_allclose(alone, [0, 0, 0, 0.2 * 1.8, 0, 0.2 * 2])
    spaced = released([[0.0], [0.7], [0.0], [0.9]], every=2)[:, 0]
    np.testing.assert_allclose(spaced, [0, 0.1 * 1.7, 0, 0.2 * 1.9])


def test_a_released_score_waits_for_the_two_sentences_before_it():
    got = released([[0, 0, 0.9], [0, 0.7, 0.9], [0, 0.7, 0.9], [0, 0.7, 0.9]])
    np.testing.assert_allclose(got, [[0, 0, 0]] * 3 + [[0, 0.1, 0.3 * 1.7]])


def test_a_released_score_is_switched_off_once_it_has_given_one():
    assert released([[0.7], [1.7], [2.7]])[:, 0].round(2).tolist() == [0.17, 2.7, 0]


def test_the_released_option_takes_no_other_repair():
    with pytest.raises(wayword.InputError, match="takes no --repair once"):
        totals("rule1", [FIRST], pay="released", repair=("once",))
