"""Bad input to `hf:MODEL` is refused with its remedy."""

import json
import shutil
import sys

import pytest
from made_models import write_dual_encoder
from picture_corridor import (
    DEMO,
    FRAMES,
    SENTENCE,
    Corridor,
    shaping_of,
)

import wayword


def test_a_run_notices_that_its_model_has_changed(model, tmp_path, cli):
    folder = shutil.copytree(model, tmp_path / "model")
    (demos := tmp_path / "demos.json").write_text('{"seed": 0, "actions": [1, 1, 2, 1, 2, 2]}')
    flags = ["--task", "gym:FrozenLake-v1", "--env-args", "is_slippery=false"]
    flags += ["--success", "reward"]
    flags += ["--reward", f"hf:{folder}", "--instruction", SENTENCE, "--repair", "conformal"]
    flags += ["--demos", demos, "--coverage", 0.5, "--steps", 32, "--envs", 2, "--no-pictures"]
    result = cli("shape", "train", *flags, "--out", tmp_path / "run")
    assert result.code == 0, result.err
    write_dual_encoder(folder, seed=1)
    result = cli("shape", "train", *flags, "--out", tmp_path / "run")
    assert result.code == 2
    assert "its model input differs" in result.err


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"env": Corridor(None)}, "render_mode='rgb_array'"),
        ({"env": Corridor(frames=FRAMES * 0 + 7)}, "blank"),
        ({"env": Corridor(frames=FRAMES / 255)}, r"gave \[16, 16, 3\] of float64"),
        ({"instruction": "the red lamp " * 3}, "has 10 tokens, .* reads 8"),
        ({"instruction": None}, "give --instruction"),
        ({"repair": "conformal"}, "needs --demos"),
        ({"repair": "bimi"}, "seldom reach the default threshold"),
        ({"demos": [DEMO]}, "no effect"),
        ({"projection": 0.2}, "needs a --baseline"),
        ({"baseline": SENTENCE}, "reads the same"),
    ],
)
def test_bad_input_names_its_remedy(model, given, message):
    with pytest.raises(wayword.InputError, match=message):
        shaping_of(model, **given)


def test_a_model_that_cannot_be_used_is_refused(model, encoder, tmp_path, monkeypatch):
    with pytest.raises(wayword.InputError, match="bert model does not compare a picture"):
        shaping_of(encoder)
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(wayword.InputError, match="transformers can load"):
        shaping_of(tmp_path)
    assert not (tmp_path / "ran").exists()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(wayword.InputError, match="check the name and the network"):
        shaping_of("nobody/nothing")
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(wayword.InputError, match=r"\[vlm\]"):
        shaping_of(model)
