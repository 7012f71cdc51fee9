"""Each study has a folder under `--out`; they share their runs, and the flat layout still opens."""

import shutil

import pytest
from support import ROOT, read, save, summary_files

import wayword
from wayword.experiments.plan import plan
from wayword.experiments.study import read_study
from wayword.experiments.worker import finish

STORED = ROOT / "tests/stored"
STUDY = """job = "shaping"
columns = [{ heading = "AUC", values = ["summary.auc"], digits = 3 }]
[settings]
task = "gym:CartPole-v1"
[grid]
"""


@pytest.fixture
def planned(tmp_path):
    def planned(name, seeds):
        (file := tmp_path / f"{name}.toml").write_text(f'{STUDY}reward = ["none"]\nseed = {seeds}')
        return plan(read_study(file), tmp_path / "out")

    return planned


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_run_is_kept_once_by_the_study_that_first_made_it(planned, tmp_path):
    for name, seeds in ("first", [0]), ("runs", [0, 1]):
        for run in planned(name, seeds):
            run.summary.save(training={"auc": 0.5})
        assert not wayword.run_study(tmp_path / f"{name}.toml", tmp_path / "out").failures
    out = tmp_path / "out"
    assert [file.parent.name for file in summary_files(out)] == ["first", "runs"]
    assert [path.name for path in out.iterdir()] == ["studies"]
    wayword.write_report(out)
    table = (out / "report-tables/runs-results.md").read_text("utf-8")
    assert table.splitlines()[2].startswith("| none | 2 | 0.500")


def test_a_run_that_another_study_finished_meanwhile_is_not_made_again(planned, tmp_path):
    (first,), (second,) = planned("first", [0]), planned("second", [0])
    assert first.summary.folder == second.summary.folder
    first.summary.save(training={"auc": 0.5})
    before = contents(tmp_path)
    finish(second.summary.reloaded(), second.given, [], "cpu")
    assert contents(tmp_path) == before


def test_a_flat_folder_is_carried_on_and_a_users_files_are_left_alone(cli, tmp_path):
    out = shutil.copytree(STORED / "study-1", tmp_path / "out")
    for name in "notes", "study-1/a", "studies/notes", "studies/app/manifest", "studies/app/seeds":
        save(out / f"{name}.json", {"mine": 1})
    (out / "folder.json").mkdir()
    shutil.copytree(ROOT / "results/studies/pixels", out / "elsewhere")
    before = contents(out)
    text = (STORED / "study-1.toml").read_text("utf-8")
    (study := tmp_path / "study-1.toml").write_text(f'description = "Reworded."\n{text}')

    result = cli("study", "run", study, "--out", out)
    assert (result.code, "1 runs, of which 1 are finished" in result.err) == (0, True)
    manifest = out / "studies/study-1/manifest.json"
    assert contents(out) == before | {manifest: manifest.read_bytes()}
    assert read(manifest)["runs"][0][0] == "a1-none-seed0-7db0da"
    assert "Reworded." in wayword.write_report(out).read_text("utf-8")
    assert {file.name[:8] for file in out.glob("report-tables/*.md")} == {"study-1-"}
