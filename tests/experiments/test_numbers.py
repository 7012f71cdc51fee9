"""A study of a user's own code gives plain numbers, vector plots and a table for a paper."""

import csv
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import ROOT

import wayword
from wayword.common.pages.bands import band
from wayword.common.statistics import difference_interval
from wayword.experiments import execute, worker
from wayword.experiments.summaries import Summary

SHAPING = """
job = "shaping"
statistics = { value = "fresh.policy.return", baseline = "1", digits = 3 }
[settings]
task = "worlds:Line"
reward = "none"
success = "home"
env_args = { size = 5 }
steps = 128
envs = 4
rollout = 8
epochs = 1
[grid]
env_args.prize = [1, 10]
seed = [0, 1, 2]
[[evaluations]]
name = "fresh"
episodes = 20
"""


@pytest.fixture(autouse=True)
def _in_this_process(monkeypatch):
    """Starting a worker costs more than these runs do. `test_studies` starts real ones."""

    def run(requests, workers):
        for index, request in enumerate(requests):
            summary = Summary(
                *(Path(request[key]) for key in ("out", "path")), **request["summary"]
            )
            options = request["options"] | ({"pictures": False} if summary.job == "shaping" else {})
            worker.finish(summary, request["train_settings"], request["evaluations"], options)
            yield index, 0

    monkeypatch.setattr(execute, "run_locally", run)


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_a_sweep_of_arguments_gives_numbers_that_agree_with_scipy(tmp_path, cli):
    (file := tmp_path / "prizes.toml").write_text(SHAPING)
    outcome, out = wayword.run_study(file, tmp_path / "out"), tmp_path / "out"
    small, large = (
        [run["fresh.policy.return"] for run in outcome.runs if run["env_args.prize"] == prize]
        for prize in ("1", "10")
    )
    assert large == pytest.approx([10 * run["fresh.policy.win_rate"] for run in outcome.runs[3:]])
    assert 4 < outcome.runs[0]["fresh.random.length"] <= 8
    found, test = outcome.estimates[1], stats.ttest_ind(large, small, equal_var=False)
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(large, 0).confidence_interval()
    )
    assert (found.difference_low, found.difference_high) == pytest.approx(
        test.confidence_interval()
    )
    assert found.p == pytest.approx(test.pvalue)
    assert "random (control)" in outcome.table

    shutil.rmtree(out / "runs")
    assert "no run logged 'entropi'" in cli("report", out, "--metrics", "entropi").err
    assert cli("report", out, "--metrics", "entropy").code == 0
    assert [float(row["fresh.policy.return"]) for row in rows(out / "runs.csv")] == small + large
    assert float(rows(out / "estimates.csv")[1]["difference_low"]) == found.difference_low
    points = [row for row in rows(out / "curves.csv") if row["metric"] == "entropy"]
    assert [int(row["step"]) for row in points] == [32, 64, 96, 128] * 6
    assert float(points[0]["value"]) == pytest.approx(np.log(2), abs=1e-3)
    for plot in "win-rate", "entropy", "comparison":
        assert (out / f"report-figures/prizes-{plot}.pdf").read_bytes().startswith(b"%PDF")
        assert b"<image" not in (out / f"report-figures/prizes-{plot}.svg").read_bytes()
    table = (out / "report-tables/prizes-intervals.tex").read_text("utf-8").replace("$-$", "-")
    assert r"\toprule" in table
    assert f"{found.difference:+.3f} {{[}}{found.difference_low:+.3f}, " in table

    (out / "runs.csv").write_text("my own")
    assert "--force replaces it" in cli("report", out).err
    assert (out / "runs.csv").read_text() == "my own"


def test_a_study_does_not_make_its_environment_again_to_tabulate(tmp_path, monkeypatch):
    (tmp_path / "counted_env.py").write_text(
        "import toys\nmade = []\ndef make():\n    made.append(1)\n    return toys.Corridor()\n"
    )
    (file := tmp_path / "study.toml").write_text(
        'job = "shaping"\n'
        'settings = { task = "counted_env:make", reward = "none", steps = 64, envs = 4 }\n'
    )
    monkeypatch.syspath_prepend(tmp_path)
    run_in_process = execute.run_locally

    def run_and_reset_the_count(requests, workers):
        yield from run_in_process(requests, workers)
        sys.modules["counted_env"].made.clear()

    monkeypatch.setattr(execute, "run_locally", run_and_reset_the_count)
    outcome = wayword.run_study(file, tmp_path / "out")
    assert sys.modules.pop("counted_env").made == []
    assert [run["summary.steps"] for run in outcome.runs] == [64]


def test_a_band_is_students_interval_where_every_seed_has_a_value():
    x, mean, half = band([[[1, 2, 3], [9, 1, 5]], [[2, 3], [3, 5]]])
    assert (x.tolist(), mean.tolist()) == ([2, 3], [2, 5])
    assert half == pytest.approx([12.706, 0], abs=1e-3)
    assert difference_interval(np.ones(2), np.zeros(3)) is None


def test_the_manuals_study_crosses_a_users_token_and_iql_with_noise(
    houses, tmp_path, cli, monkeypatch
):
    monkeypatch.setattr("sys.path", sys.path[:])
    page = (ROOT / "docs/own-method.md").read_text("utf-8")
    for name in "my_token.py", "noise.toml":
        text = page.partition(f"\n# {name}\n")[2].partition("```")[0]
        text = text.replace(
            "updates = 300", "updates = 1\nwidth = 16\nbatch_size = 2\nfraction = 0.1"
        )
        (tmp_path / name).write_text(
            text.replace("[0, 1, 2]", "[0]").replace(
                'split = "val_unseen"', 'split = "val_seen"\nlimit = 4'
            )
        )
    outcome = wayword.run_study(tmp_path / "noise.toml", tmp_path / "out", data=houses)
    assert {(run["method"], run["logs"]) for run in outcome.runs} == {
        (method, f"noisy{noise}")
        for method in ("my_token:Clipped", "iql")
        for noise in (10, 30, 50)
    }
    assert cli("report", tmp_path / "out").code == 0
    assert (tmp_path / "out/report-figures/noise-comparison.pdf").is_file()
    assert "my\\_token:Clipped & noisy50" in (
        tmp_path / "out/report-tables/noise-intervals.tex"
    ).read_text("utf-8")
