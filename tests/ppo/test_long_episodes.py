"""No episode is ended unasked, and one that seems endless gets no score."""

import json

import wayword

SMALL = {"reward": "none", "envs": 1, "rollout": 16, "epochs": 1, "minibatches": 1, "steps": 16}


def train(out, task, **settings):
    return wayword.train(wayword.ShapeSettings(task=task, **SMALL | settings), out, pictures=False)


def test_an_episode_that_ends_late_is_played_to_its_end(tmp_path):
    train(tmp_path, "strangers:Late")
    played = wayword.load(tmp_path).play()
    assert (len(played.actions), played.success) == (12_000, True)


def test_an_endless_episode_gets_no_score_until_it_is_given_a_limit(tmp_path, cli, monkeypatch):
    monkeypatch.setattr("wayword.envs.foreign.ENDLESS_STEPS", 30)
    train(run := tmp_path / "run", "strangers:Endless")
    task = "--task", "strangers:Endless", "--reward", "none"
    for command in (
        ("shape", "eval", run),
        ("shape", "play", run),
        ("shape", "train", *task, "--envs", 1, "--out", tmp_path / "longer"),
        ("audit", *task, "--success", "terminated", "--calls", 5000),
    ):
        result = cli(*command)
        assert (result.code, result.out) == (2, "")
        assert "after 30 steps" in result.err
        assert "--max-steps" in result.err
    limited = "--max-steps", 40, "--episodes", 1, "--json"
    assert json.loads(cli("shape", "eval", run, *limited).out)["policy"]["return"] == 40
    assert json.loads(cli("shape", "play", run, *limited).out)["environment_reward"] == 40


def test_an_audit_in_which_no_episode_ends_asks_for_a_limit():
    report = wayword.audit_reward("strangers:EndlessDial", success="terminated", calls=2000)
    assert (report.verdict, report.regret) == ("inconclusive", None)
    assert "--max-steps" in report.notes[0]


def test_a_long_episode_keeps_few_frames_from_its_start_to_its_end(tmp_path):
    train(tmp_path, "strangers:Flickering")
    frames = wayword.load(tmp_path).play(frames=True, most_frames=8).frames
    assert [int(frame[0, 0, 0]) for frame in frames] == [0, 32, 64, 96, 128, 160, 192, 201]
