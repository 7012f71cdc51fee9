"""Scales, pooling and statistics, on summaries that the tests write directly."""

import shutil

import numpy as np
import pytest
from made_pairs import write_pairs
from support import read, summary_files

import wayword
from wayword import InputError
from wayword.common.runs.folder import RunFolder
from wayword.common.storage.bits import packed_bits
from wayword.experiments.curves import curves_of
from wayword.experiments.jobs.registry import job_of
from wayword.experiments.plan import plan
from wayword.experiments.study import read_study
from wayword.experiments.study_files import NAMED

STUDY = """job = "shaping"
pool = ["room"]
columns = [
    { heading = "AUC", values = ["summary.auc"], spread = true },
    { heading = "Ever", values = ["summary.auc"], above = 1.5, scale = 100, digits = 0 },
]
statistics = { value = "summary.auc", baseline = "none", digits = 2 }
[grid]
reward = ["none", "rule1", "rule2"]
seed = [0, 1]
room = [{ name = "A1", task = "montezuma/a1" }, { name = "A2", task = "montezuma/a2", steps = 64 }]
[paper]
settings = { preset = "paper" }
without = ["A2"]
"""


@pytest.fixture
def study(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


def cells(table):
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in table.splitlines()[2:]]


def test_rooms_are_pooled_within_a_seed_and_an_unfinished_seed_is_left_out(study, tmp_path):
    aucs = [0, 0, 1, 3, 2, 4, 4, 6, 7, 7, 9]  # By seed, none has 0 and 2, and rule1 has 3 and 5.
    for run, auc in zip(plan(read_study(study), tmp_path), aucs, strict=False):
        run.summary.save(training={"auc": auc})
    outcome = wayword.run_study(study, tmp_path, dry_run=True)
    assert cells(outcome.table) == [
        ["none", "2", "1.0 ± 1.4", "25"],
        ["rule1", "2", "4.0 ± 1.4", "100"],
        ["rule2", "2", "7.0 (only 1 of 2 seeds)", "100 (only 1 of 2 seeds)"],
    ]
    none, rule1, rule2 = cells(outcome.statistics)
    assert none == ["none", "2", "1.00", "-11.71 to 13.71", "1.00", "", "", "too few seeds"]
    assert rule1[5:7] == ["+3.00", "0.336"]  # Welch's 0.168, for the first of two comparisons.
    assert rule2[3:] == ["", "7.00", "+6.00", "no test", "only 1 of 2 finished; too few seeds"]


def test_the_return_is_the_first_column_for_a_task_without_wins(tmp_path):
    (study := tmp_path / "study.toml").write_text(
        'job = "shaping"\n[settings]\ntask = "gym:CartPole-v1"\nreward = "none"\n'
        "steps = 512\nenvs = 4\nrollout = 64\nepochs = 1\n"
    )
    table = wayword.run_study(study, out := tmp_path / "out").table
    (run,) = (out / "runs").glob("*/")
    returns = [row["environment_reward"] for row in RunFolder(run).metrics()]
    assert min(returns) > 8  # The pole cannot fall sooner.
    assert cells(table)[0][2:5] == [f"{returns[-1]:.2f}", "n/a", "n/a"]
    curve = read(*summary_files(out))["training"]["curves"]["environment_reward"]
    assert curve == [[256, 512], pytest.approx(returns, abs=1e-4)]
    page = wayword.write_report(out).read_text("utf-8")
    assert ("Final return" in page, "Each line is a mean" in page) == (True, True)


def test_there_is_no_return_until_an_episode_has_ended(tmp_path):
    def trained(steps):
        settings = {"task": "gym:MountainCar-v0", "reward": "none", "envs": 1, "rollout": 150}
        folder = RunFolder(tmp_path / str(steps))
        summary = wayword.train(
            wayword.ShapeSettings(steps=steps, epochs=1, **settings), folder.path, pictures=False
        )
        curves = curves_of(job_of("shaping"), summary, folder)
        return summary["final_environment_reward"], curves.get("environment_reward")

    # Each episode is 200 steps at -1, so a return of 0 would beat every real one.
    assert (trained(150), trained(300)) == ((None, None), (-200, [[300], [-200]]))


def test_never_is_said_only_of_a_task_that_can_be_won(tmp_path):
    (study := tmp_path / "study.toml").write_text(
        'job = "shaping"\nsettings.reward = "none"\ngrid.task = ["montezuma/a1", "montezuma/a2"]\n'
        'columns = [{ heading = "Wins", values = ["summary.wins", "summary.first_win_step"] }]\n'
    )
    for run, wins in zip(plan(read_study(study), tmp_path), (0, None), strict=True):
        run.summary.save(training={"wins": wins, "first_win_step": None})
    table = wayword.run_study(study, tmp_path, dry_run=True).table
    assert [row[2:] for row in cells(table)] == [["0.0 / never"], ["n/a / n/a"]]


def test_a_format_version_in_quotes_is_refused(study, tmp_path):
    study.write_text('format = "1"\n' + STUDY)
    with pytest.raises(InputError, match="whole number such as 1, with no quotes; not '1'"):
        wayword.run_study(study, tmp_path, dry_run=True)


@pytest.mark.parametrize(
    ("times", "expected"),
    [(1, "too few differ"), (6, "+42.5 to +90.8")],  # 2.110 standard errors of 11.43.
)
def test_success_rates_get_a_paired_interval_over_instructions(tmp_path, times, expected):
    (study := tmp_path / "study.toml").write_text(
        'job = "navigation"\nsettings = { logs = "random" }\ngrid = { method = ["bc", "sparse"] }\n'
        'columns = [{ heading = "x", values = ["summary.loss"] }]\n'
        'statistics = { value = "val_unseen.protocols.beacon.sr", baseline = "bc" }\n'
    )
    for run, won in zip(plan(read_study(study), tmp_path), ([0, 0, 1], [1, 1, 1]), strict=True):
        scores = {"beacon": {"sr": 100 * np.mean(won), "episodes": 3 * times}}
        bits = packed_bits(np.tile(won, times) > 0)
        result = {"protocols": scores, "successes": {"beacon": bits}}
        made = [{"settings": {"split": "val_unseen"}, "result": result}]
        run.summary.save(training={"loss": 0}, evaluations=made)
    row = cells(wayword.run_study(study, tmp_path, dry_run=True).statistics)[1]
    assert row[5:8] == ["+66.7", "no test", expected]


def test_a_studys_intervals_stay_within_what_a_success_rate_can_be(tmp_path):
    (study := tmp_path / "study.toml").write_text(
        'job = "navigation"\nsettings = { logs = "random" }\n'
        'grid = { method = ["bc", "sparse"], seed = [0, 1] }\n'
        'columns = [{ heading = "x", values = ["summary.loss"] }]\n'
        'statistics = { value = "val_unseen.protocols.beacon.sr", baseline = "bc" }\n'
    )
    for run, rate in zip(plan(read_study(study), tmp_path), (20, 20, 30, 60), strict=True):
        result = {"protocols": {"beacon": {"sr": rate}}}
        made = [{"settings": {"split": "val_unseen"}, "result": result}]
        run.summary.save(training={"loss": 0}, evaluations=made)
    outcome = wayword.run_study(study, tmp_path, dry_run=True)
    assert [row[3] for row in cells(outcome.statistics)] == ["", "0.0 to 100.0"]
    sparse = outcome.estimates[1]
    assert (sparse.difference, sparse.difference_low, sparse.difference_high) == (25, -100, 100)


def test_a_file_extends_another_and_has_a_second_scale(study, tmp_path):
    (child := tmp_path / "child.toml").write_text(
        'extends = "study.toml"\nsettings = { gamma = 0.9 }\n[paper.settings]\nenvs = 2\n'
    )
    cpu, paper = (read_study(child, scale) for scale in ("cpu", "paper"))
    assert (len(cpu.runs), len(paper.runs), paper.layout.name) == (12, 6, "child-paper")
    own = {"reward": "none", "seed": 0, "task": "montezuma/a1", "gamma": 0.9}
    assert (cpu.runs[0].settings, paper.runs[0].settings) == (
        own,
        own | {"preset": "paper", "envs": 2},
    )


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('job = "shaping"', 'extends = "study.toml"', "forms a cycle"),
        ('job = "shaping"', 'extends = "nothing"', "no such file or study"),
        ('["room"]', '["rooms"]', "'rooms' is not one"),
        ('baseline = "none"', 'baseline = "nobody"', "the 'baseline' 'nobody' is not a label"),
        ("pool =", 'without = ["x"]\npool =', "not the label of any run"),
        ("pool =", 'along = "x"\npool =', "'along' needs"),
        ("steps = 64", "seed = 3", "'seed' is in the 'grid'"),
        ('"rule2"', '"matcher"', r"needs a \[matcher\] table"),
        ("pool =", "resources = { gpus = 1.5 }\npool =", "gpus must be a whole number"),
        ("without = [", "withuot = [", "unknown key 'withuot'"),
    ],
)
def test_an_invalid_study_file_gives_an_error_with_the_cause(study, tmp_path, old, new, words):
    study.write_text(STUDY.replace(old, new))
    with pytest.raises(InputError, match=words):
        wayword.run_study(study, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_run_folder_beside_the_file_does_not_take_over_a_name(study, tmp_path):
    (tmp_path / "rule1").mkdir()
    (tmp_path / "rule1/config.json").write_text("{}")
    assert "rule1" in {run.given["reward"] for run in plan(read_study(study), tmp_path / "out")}


def test_a_study_trains_its_matcher_first_and_again_if_its_weights_are_gone(encoder, tmp_path):
    write_pairs(tmp_path / "pairs", clips=12)
    (study := tmp_path / "study.toml").write_text(
        'job = "shaping"\n'
        'settings = { task = "montezuma/a1", reward = "matcher", steps = 32, envs = 4 }\n'
        f"[matcher]\npairs = 'pairs'\nencoder = '{encoder}'\nupdates = 2\nmembers = 1\n"
        "test_games = ['4']\nvalidation_games = ['3']\n"
    )
    outcome = wayword.run_study(study, tmp_path / "out", device="cpu")
    agent, matcher = map(read, files := summary_files(tmp_path / "out"))
    assert (outcome.failures, agent["inputs"]["matcher"]) == ({}, files[1].stem)
    assert (agent["settings"]["reward"], matcher["job"]) == ("matcher", "matcher")
    assert not any(
        str(tmp_path) in f.read_text()
        for f in [*files, *tmp_path.glob("out/studies/*/manifest.json")]
    )

    shutil.rmtree(tmp_path / "out/runs")
    files[0].unlink()
    assert wayword.run_study(study, tmp_path / "out", device="cpu").failures == {}
    assert read(files[0])["training"]["weights_sha256"] == agent["training"]["weights_sha256"]


def test_each_experiment_of_the_papers_has_the_papers_scale(tmp_path):
    names = [file.stem for paper in ("navigation", "shaping") for file in NAMED.glob(f"{paper}-*")]
    assert len(names) == 20
    marks = {
        "size": "paper",
        "preset": "paper",
        "encoder": "sentence-transformers/sentence-t5-base",
    }
    for name in set(names) - {"navigation-table8"}:  # That one only counts episodes.
        for run in plan(read_study(name, "paper"), tmp_path):
            assert any(run.given.get(key) == mark for key, mark in marks.items()), name
