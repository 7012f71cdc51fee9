import shutil
from pathlib import Path

import pytest
from support import ROOT

from wayword import InputError
from wayword.common.runs.folder import RunFolder


def claim(path, rate=1, where="here", content="abc"):
    return RunFolder(path).claim(
        "job", {"rate": rate, "where": where}, {"logs": content}, ["where"]
    )


def test_only_the_same_run_may_resume_though_its_data_may_move(tmp_path):
    with claim(tmp_path):
        config = (tmp_path / "config.json").read_bytes()
        RunFolder(tmp_path).write_metrics([{"loss": 1.0}])
    with pytest.raises(InputError, match="rate is 1 there and 2 here"), claim(tmp_path, rate=2):
        pass
    with pytest.raises(InputError, match="its logs input differs"), claim(tmp_path, content="x"):
        pass
    with claim(tmp_path, where="elsewhere"):
        assert (tmp_path / "config.json").read_bytes() == config


def test_a_format_1_runs_metrics_are_read_again_only_when_they_change(tmp_path, monkeypatch):
    folder = RunFolder(shutil.copytree(ROOT / "tests/stored/run-1-shaping", tmp_path / "run"))
    folder.config().fields["settings"]["max_steps"] = "a caller's own change"
    opened, open_path = [], Path.open
    monkeypatch.setattr(
        Path, "open", lambda path, *a, **k: opened.append(path.name) or open_path(path, *a, **k)
    )
    assert RunFolder(folder.path).config().fields["settings"]["max_steps"] is None
    assert set(opened) == {"config.json"}
    folder.write_metrics([{"episode_length": 10_000}])  # Format 1 cut episodes at this length.
    assert folder.config().fields["settings"]["max_steps"] == 10_000


def test_two_holders_cannot_share_a_folder(tmp_path):
    with claim(tmp_path), pytest.raises(InputError, match="another process"), claim(tmp_path):
        pass


def test_someone_elses_folder_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(InputError, match=r"not empty \(thesis.tex\)"), claim(tmp_path):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]
