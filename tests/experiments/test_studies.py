import os
import shutil
import subprocess
import sys
import time

import pytest
from support import RESAVED, ROOT, read, summary_files

import wayword
from wayword.common.storage.bits import unpacked_bits
from wayword.experiments.plan import plan
from wayword.experiments.study import read_study
from wayword.experiments.table import main_table

STUDY = """job = "shaping"
[settings]
task = "toys:Corridor"
steps = 128
envs = 4
[grid]
reward = ["toys:progress", "none"]
seed = [0, 1]
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT / "tests")
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


def test_a_killed_study_repeats_no_finished_run_and_carries_on_past_a_failure(study, tmp_path, cli):
    rewards = '["toys:progress", "toys:broken", "none"]'
    text = STUDY.replace('["toys:progress", "none"]', rewards).replace("[0, 1]", "[0]")
    study.write_text(text + '[[evaluations]]\nname = "audit"\ncalls = 2000\n')
    out = tmp_path / "out"
    words = ["study", "run", str(study), "--out", str(out), "--device", "cpu"]
    with subprocess.Popen([sys.executable, "-m", "wayword", *words, "--workers", "1"]) as process:
        while process.poll() is None and len(list(out.glob("runs/*.log"))) < 2:
            time.sleep(0.01)
        process.kill()
    (finished,) = summary_files(out)
    before, log = finished.stat().st_mtime_ns, (out / "runs" / finished.stem).with_suffix(".log")
    shutil.rmtree(out / "runs" / finished.stem)
    log.unlink()

    result = cli(*words, "--workers", 2)
    assert (result.code, finished.stat().st_mtime_ns, log.exists()) == (1, before, False)
    assert "3 runs, of which 1 are finished" in result.err
    assert "FAILED (toys:broken: at step" in result.err
    rows = result.out.splitlines()
    assert [row.count("missing") for row in rows] == [0, 0, 0, 3, 0]
    summary = read(finished)
    assert summary["evaluations"][0]["result"]["verdict"] == "pass"
    assert str(tmp_path) not in finished.read_text()

    alone = wayword.ShapeSettings(task="toys:Corridor", reward="toys:progress", steps=128, envs=4)
    weights = wayword.train(alone, tmp_path / "alone", device="cpu", pictures=False)[
        "weights_sha256"
    ]
    assert summary["training"]["weights_sha256"] == weights


def test_a_navigation_study_scores_beside_the_controls(houses, tmp_path):
    (study := tmp_path / "study.toml").write_text(
        f'job = "navigation"\n[settings]\ndata = "{os.path.relpath(houses, tmp_path)}"\n'
        'logs = "expert"\nmethod = "bc"\nupdates = 20\nwidth = 16\n'.replace("\\", "/")
    )
    outcome = wayword.run_study(study, tmp_path / "out", device="cpu")
    (summary,) = summary_files(tmp_path / "out")
    scores = read(summary)["evaluations"][0]["result"]["protocols"]["beacon"]
    rows = outcome.table.splitlines()
    assert (outcome.failures, len(rows)) == ({}, 5)
    assert f"{scores['sr']:.1f} / {scores['spl']:.1f}" in rows[2]
    bits = read(summary)["evaluations"][0]["result"]["successes"]["beacon"]
    assert 100 * unpacked_bits(bits, scores["episodes"]).mean() == pytest.approx(scores["sr"])
    assert rows[4].startswith("| explorer (control)")
    count = '[[columns]]\nheading = "n"\nvalues = ["val_unseen.protocols.beacon.episodes"]\n'
    study.write_text(study.read_text() + count)
    assert "control" not in wayword.run_study(study, tmp_path / "out", dry_run=True).table
    study.write_text(study.read_text().replace("updates = 20", "updates = 3"))
    assert "missing" in wayword.run_study(study, tmp_path / "out", dry_run=True).table


def test_the_table_averages_seeds_marks_missing_ones_and_keeps_text_as_text(study, tmp_path):
    columns = '[[columns]]\nheading = "a|<b>"\nvalues = ["summary.auc", "summary.wins"]\n'
    study.write_text(STUDY + columns + columns + "each = true\nscale = 10\ndigits = 0\n")
    for run, auc in zip(plan(read_study(study), tmp_path), [0.2, 0.4, 0.7], strict=False):
        run.summary.save(training={"auc": auc, "wins": 1000})
    table = (
        main_table(read_study(study).layout, plan(read_study(study), tmp_path))
        .markdown()
        .splitlines()
    )
    assert table[0] == r"| Reward | Seeds | a\|\<b\> | a\|\<b\> |"
    assert table[2] == "| toys:progress | 2 | 0.3 / 1,000.0 | 2 / 10,000; 4 / 10,000 |"
    assert table[3].startswith("| none | 2 | 0.7 / 1,000.0 (only 1 of 2 seeds) |")


def test_a_summary_counts_for_the_same_config_however_it_is_spelt(study, tmp_path):
    for run in plan(read_study(study), tmp_path):
        run.summary.save(training={})
    for change, finished in ("explore = 'none'", 4), ("gamma = 0.9", 0), ("repair = 'once'", 2):
        study.write_text(STUDY.replace("[grid]", f"{change}\n[grid]"))
        assert sum(run.is_finished for run in plan(read_study(study), tmp_path)) == finished


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_a_file_reads_the_same_however_it_was_saved(study, resave):
    clean = read_study(study)
    study.write_bytes(resave(STUDY))
    assert read_study(study) == clean


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("steps", "stepz", "unknown key 'stepz'; did you mean 'steps'"),
        ("[grid]", "[grids]", "unknown key 'grids'"),
        ("128", '"many"', "steps must be a valid integer, not 'many'"),
        ("128", "-1", "steps must be from"),
        ("[0, 1]", "[]", "'seed' should be a list that is not empty"),
        ("[0, 1]", "[0, 0]", "'seed' lists a value twice"),
        ("[0, 1]", str(list(range(3000))), "the limit is 5,000"),
        ('"none"', '"rule9"', "unknown reward 'rule9'"),
        ('"none"', '"toys:absent"', "has no absent"),
        ('task = "toys:Corridor"', "", "no 'task' is set"),
        ("envs = 4", "seed = 4", "'seed' is in the 'grid'"),
        ("toys:Corridor", "gym:Nothing-v0", "cannot be made"),
        ("shaping", "cooking", "unknown 'job'"),
        (
            "[grid]",
            '[[columns]]\nheading = "x"\nvalues = ["x.y"]\n[grid]',
            "must begin with summary",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_an_invalid_study_file_exits_2_before_anything_runs(study, tmp_path, cli, old, new, words):
    study.write_text(STUDY.replace(old, new))
    result = cli("study", "run", study, "--out", tmp_path / "out")
    assert (result.code, (tmp_path / "out").exists()) == (2, False)
    assert words in result.err
    assert "study.toml" in result.err


@pytest.mark.parametrize("commit", ["1234567", "1234567-changed"])
def test_a_study_warns_before_it_trains_from_a_changed_tree(study, cli, monkeypatch, commit):
    def stop(*given, **named):
        raise wayword.InputError("training began")

    monkeypatch.setattr("wayword.experiments.execute.provenance", lambda: {"commit": commit})
    monkeypatch.setattr("wayword.experiments.execute.run_locally", stop)
    err = cli("study", "run", study, "--out", study.parent / "out").err
    assert "training began" in err
    assert ("uncommitted changes" in err) == commit.endswith("changed")
