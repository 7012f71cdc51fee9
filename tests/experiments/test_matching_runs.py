"""How planned runs are matched to stored summaries, and that a table shows each run once."""

import shutil

import numpy as np
import pytest
from support import (
    POINTS,
    ROOT,
    entry,
    read,
    save,
    summary_files,
    write_data_folder,
    write_features,
)

import wayword
from wayword.experiments import summaries
from wayword.experiments.plan import plan
from wayword.experiments.study import read_study

STORED = ROOT / "tests/stored"
COLUMN = '[[columns]]\nheading = "n"\nvalues = ["summary.n"]\ndigits = 0\n'


def finished(tmp_path, text):
    """Write and return a study file, and give each distinct run a summary with its own `n`."""
    (study := tmp_path / "study.toml").write_text(text + COLUMN)
    runs = {run.summary.path: run for run in plan(read_study(study), tmp_path)}
    for number, run in enumerate(runs.values()):
        made = [{"settings": settings, "result": {}} for settings in run.missing_evaluations]
        run.summary.save(training={"n": number}, evaluations=made)
    return study


def rows(text):
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in text.splitlines()[2:]]


def test_a_run_is_shown_once_where_the_grid_varies_what_it_does_not_use(tmp_path):
    study = finished(
        tmp_path,
        'job = "shaping"\nsettings = { task = "montezuma/a1" }\n'
        'statistics = { value = "summary.n", baseline = "none", digits = 0 }\n'
        '[grid]\nreward = ["none", "rule1"]\npay = ["once", "potential"]\nalpha = [1, 2]\n',
    )
    outcome = wayword.run_study(study, tmp_path, dry_run=True)
    assert rows(outcome.table) == [
        ["none", "once or potential", "1.0 or 2.0", "1", "0"],
        ["rule1", "once", "1.0 or 2.0", "1", "1"],
        ["rule1", "potential", "1.0", "1", "2"],
        ["rule1", "potential", "2.0", "1", "3"],
    ]
    assert [row[7] for row in rows(outcome.statistics)] == ["", "+1", "+2", "+3"]


def test_a_navigation_run_is_shown_once_and_its_repeats_are_not_counted_twice(tmp_path):
    study = finished(
        tmp_path,
        'job = "navigation"\nrepeats = "draw"\nsettings = { logs = "expert", method = "bc" }\n'
        '[grid]\nagent = ["lstm", "mtvm"]\ncross_layers = [1, 2]\nfraction = [1, 0.5]\n'
        "draw = [0, 1]\n",
    )
    table = rows(wayword.run_study(study, tmp_path, dry_run=True).table)
    assert [row[:4] for row in table[:3]] == [
        ["lstm", "1 or 2", "1.0", "1"],
        ["lstm", "1 or 2", "0.5", "2"],
        ["mtvm", "1", "1.0", "1"],
    ]


def test_a_setting_that_no_run_uses_is_refused(tmp_path):
    text = 'job = "shaping"\nsettings = { task = "montezuma/a1", reward = "rule1" }\n'
    with pytest.raises(wayword.InputError, match="'alpha' would have no effect on any run"):
        finished(tmp_path, text + "grid = { alpha = [1, 2] }\n")


def test_a_summary_older_than_a_setting_counts_only_for_the_value_that_it_had(tmp_path):
    text = 'job = "navigation"\n[settings]\nlogs = "expert"\nmethod = "stitch"\n'
    study = finished(tmp_path, text)
    (file,) = summary_files(tmp_path)
    older = read(file)
    del older["settings"]["optimiser"]  # It was then always adamw; stitch's default is now muon.
    save(file, older)
    assert "missing" in wayword.run_study(study, tmp_path, dry_run=True).table
    study.write_text(text + 'optimiser = "adamw"\n' + COLUMN)
    assert "missing" not in wayword.run_study(study, tmp_path, dry_run=True).table


@pytest.mark.parametrize(
    ("stored", "counts"),
    [({}, True), ({"defaults": {"revisits": "forbid"}}, False), ({"input": "another"}, False)],
)
def test_an_evaluation_counts_only_under_its_own_defaults_and_split(
    tmp_path, houses, stored, counts
):
    text = f'job = "navigation"\n[settings]\nlogs = "expert"\nmethod = "bc"\ndata = \'{houses}\'\n'
    study = finished(tmp_path, text)
    (file,) = summary_files(tmp_path)
    summary = read(file)
    summary["evaluations"][0] |= stored
    save(file, summary)
    assert ("missing" not in wayword.run_study(study, tmp_path, dry_run=True).table) == counts


@pytest.mark.parametrize("edited", ["data/captions", "data/connectivity", "bert"])
def test_an_edited_input_makes_another_run(tmp_path, houses, encoder, edited):
    shutil.copytree(houses, tmp_path / "data")
    bert = shutil.copytree(encoder, tmp_path / "bert")
    text = 'job = "navigation"\n[settings]\nlogs = "expert"\nmethod = "bc"\ndata = "data"\n'
    study = finished(tmp_path, text + f"tokenizer = '{bert}'\n")
    assert "missing" not in wayword.run_study(study, tmp_path, dry_run=True).table
    file = next((tmp_path / edited).glob("*.json"))
    file.write_text(file.read_text() + " ")
    assert "missing" in wayword.run_study(study, tmp_path, dry_run=True).table


@pytest.mark.parametrize(("columns", "counts"), [(64, True), (1064, False)])
def test_a_summary_that_trained_on_class_logits_is_not_todays_default(tmp_path, columns, counts):
    data = write_data_folder(tmp_path / "data", [entry(1, "abcf")], split="train")
    write_features(data / "f.tsv", {("s", name): np.ones((36, columns)) for name in POINTS})
    study = finished(
        tmp_path,
        'job = "navigation"\nevaluations = []\n'
        'settings = { logs = "expert", method = "bc", data = "data", views = "data/f.tsv" }\n',
    )
    assert "missing" not in wayword.run_study(study, tmp_path, dry_run=True).table
    (file,) = summary_files(tmp_path)
    summary = read(file)
    save(file, summary | {"inputs": {"data": summary["inputs"]["data"]}})  # As 0.1.0 wrote it.
    assert ("missing" not in wayword.run_study(study, tmp_path, dry_run=True).table) == counts


def test_a_run_that_the_first_release_began_keeps_its_folder(tmp_path):
    (study := tmp_path / "study.toml").write_text(
        'job = "shaping"\n[settings]\ntask = "toys:Corridor"\nreward = "toys:Firsts"\n'
        'explore = "rnd"\nsteps = 256\nenvs = 4\nrollout = 16\nepochs = 2\nminibatches = 2\n'
    )
    begun = shutil.copytree(
        STORED / "half-1-gym", tmp_path / "runs" / "toys-corridor-toys-firsts-seed0-ec658f"
    )
    (tmp_path / "studies").mkdir()
    shutil.copy(STORED / "study-1/studies/study-1.json", tmp_path / "studies/study.json")
    (run,) = plan(read_study(study), tmp_path)
    assert run.summary.folder == begun


@pytest.mark.parametrize(
    ("job", "settings", "key", "first", "today"),
    [
        ("shaping", 'task = "montezuma/a1", reward = "none"', "half_life", 0, 100),
        ("navigation", 'logs = "random", method = "stitch"', "speaker", False, True),
    ],
)
def test_a_study_that_the_first_release_began_keeps_its_defaults_for_new_seeds(
    tmp_path, job, settings, key, first, today
):
    text = f'job = "{job}"\nsettings = {{ {settings} }}\ngrid = {{ seed = [0, 1] }}\n'
    (study := tmp_path / "study-1.toml").write_text(text)
    begun = shutil.copytree(STORED / "study-1", tmp_path / "begun")
    for out, expected in (begun, first), (tmp_path / "new", today):
        assert [run.summary.settings[key] for run in plan(read_study(study), out)] == [expected] * 2


def test_planning_looks_at_each_summary_a_fixed_number_of_times(tmp_path, monkeypatch):
    text = 'job = "shaping"\nsettings = {{ task = "montezuma/a1", reward = "none" }}\n'
    text += "grid = {{ seed = {} }}\n"
    looks, get = [], summaries.Summary.__getattribute__
    monkeypatch.setattr(
        summaries.Summary, "__getattribute__", lambda *call: looks.append(1) or get(*call)
    )
    counts = []
    for size in 20, 200:
        (study := tmp_path / "study.toml").write_text(text.format(list(range(size))))
        looks.clear()
        wayword.run_study(study, tmp_path, dry_run=True)
        counts.append(len(looks))
    assert counts[1] < 12 * counts[0]


def test_a_run_is_found_again_though_its_long_name_was_cut(tmp_path):
    task = tmp_path / f"{'a-long-name-' * 8}.toml"
    shutil.copy(ROOT / "src/wayword/envs/montezuma/tasks/a1.toml", task)
    settings = f'settings = {{ task = "{task.name}", reward = "none" }}\n'
    study = finished(tmp_path, f'job = "shaping"\n{settings}')
    assert [run.is_finished for run in plan(read_study(study), tmp_path)] == [True]
