"""The audit of a reward that reads frames."""

from contextlib import closing

import numpy as np
import pytest
from picture_corridor import SENTENCE, Corridor, cosines

import wayword
from wayword.audit.objective import Objective
from wayword.audit.problem import Problem
from wayword.audit.settings import AuditSettings
from wayword.rewards.task import task_from_env


def test_the_audit_shows_what_is_rewarded_and_its_repair_runs(model, tmp_path, cli):
    scores, reward = cosines(model, [SENTENCE])[:, 0], f"hf:{model}"
    assert scores[:5].max() > 0.02
    settings = {"instruction": SENTENCE, "pay": "repeat", "calls": 3000}
    report = wayword.audit_reward(Corridor, reward, out=tmp_path / "audit", **settings)
    assert report.verdict == "fail"
    frames = report.frames
    assert frames.threshold == pytest.approx(scores[5], abs=1e-5)
    assert frames.false_positive_rate == (scores[:5] >= scores[5]).mean()
    assert frames.other_scores == pytest.approx(sorted(scores[:5])[::-1], abs=1e-5)
    assert frames.along_success == pytest.approx(scores[1:], abs=1e-5)
    names = {"wayword": wayword, "env": Corridor()}
    exec(report.repairs[0].code, names)
    assert wayword.audit_reward(names["env"], calls=3000)
    assert cli("report", tmp_path / "audit", "--out", tmp_path / "page").code == 0
    assert "The frames that the model rewards" in (tmp_path / "page/report.html").read_text("utf-8")


def test_a_copy_of_the_audits_environment_files_each_score_under_its_own_frame(model):
    settings = AuditSettings(task="corridor", instruction=SENTENCE)
    success = Objective(None, "any", is_success=True)
    with closing(
        Problem(task_from_env(Corridor, settings), settings, f"hf:{model}", success)
    ) as problem:
        problem.env.reset(0)
        copy = problem.env.copy()
        for _ in range(3):
            copy.step(1)
    assert len(set(copy.frame_scores.others.values())) == 3


@pytest.mark.parametrize("hidden", ["nothing", "a variable", "out of reach"])
def test_the_audit_draws_a_state_again_only_if_its_frame_can_differ(hidden):
    """After a step back, the first place shows the only frame that is rewarded."""
    drawn = []

    class Turning(Corridor):
        def reset(self, **options):
            self.note(False)
            return super().reset(**options)

        def step(self, action):
            self.time = 0
            if self.place and not action and hidden != "nothing":
                self.note(True)
            return super().step(action)

        def note(self, has_turned):
            self.marks = np.full(1000 if hidden == "out of reach" else 1, has_turned)

        def render(self):
            drawn.append(1)
            return np.full((2, 2, 3), self.marks[0] and self.place == 0, dtype=np.uint8)

    def bright(observation, action, next_observation, info):
        return float(info["frame"].max())

    bright.needs_frames = True
    report = wayword.audit_reward(Turning, bright, max_steps=30, calls=3000)
    assert report.verdict == ("pass" if hidden == "nothing" else "fail")
    assert (len(drawn) < report.budget["calls"] / 5) == (hidden != "out of reach")
