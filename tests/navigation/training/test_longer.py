"""Going on from a navigation run, and resuming one whose parent has changed."""

import shlex
import shutil

import pytest
from support import entry, read, tiny, write_data_folder

import wayword


def stop(*_):
    raise KeyboardInterrupt


def test_more_updates_give_a_command_that_goes_on_from_the_weights(houses, tmp_path, cli):
    run, changes = tmp_path / "my run", {"cues": False, "seed": 3}
    summary = wayword.train(tiny(houses, updates=2, **changes), run)
    with pytest.raises(wayword.InputError, match="schedule is for 2 updates") as refusal:
        wayword.train(tiny(houses, updates=5, **changes), run)
    assert read(run / "summary.json") == summary
    _, *command = shlex.split(str(refusal.value).splitlines()[-1])
    assert cli(*command).code == 0
    first, second = (read(f / "config.json") for f in (run, tmp_path / "my run-5"))
    assert second["settings"] == first["settings"] | {"init": str(run), "updates": 3}
    assert second["data"]["init"] == summary["weights_sha256"]
    with pytest.raises(wayword.InputError, match="seed is 3 there and 0 here"):
        wayword.train(tiny(houses, updates=5, cues=False), run)


def test_a_run_resumes_whatever_became_of_its_parent(houses, tmp_path):
    wayword.train(tiny(houses, updates=1), parent := tmp_path / "parent")
    child = tiny(houses, updates=4, init=parent, holdout=1, select_on="holdout", select_every=3)
    whole = wayword.train(child, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        wayword.train(child, tmp_path / "broken", callback=stop, checkpoint_seconds=0)
    shutil.rmtree(parent)
    wayword.train(tiny(houses, updates=2, width=8), parent)
    resumed = wayword.train(child, tmp_path / "broken")
    assert resumed["loss"] == whole["loss"]
    assert resumed["unseen_words"] == whole["unseen_words"] == 0
    shutil.rmtree(parent)
    assert wayword.train(child, tmp_path / "broken") == resumed


def test_init_into_the_folder_of_a_run_with_fewer_words_is_refused(tmp_path):
    for name, text in ("small", "walk on"), ("large", "walk on past the sofa"):
        data = write_data_folder(tmp_path / name, [entry(1, "abcf", [text] * 2)], split="train")
        wayword.train(tiny(data, updates=1), tmp_path / f"{name}-run")
    with pytest.raises(wayword.InputError, match="its init input differs"):
        wayword.train(tiny(data, updates=1, init=tmp_path / "large-run"), tmp_path / "small-run")
