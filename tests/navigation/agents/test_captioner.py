"""Captions from a model and from a function, and when each is made again."""

import sys

import numpy as np
import pytest
from made_models import write_judge
from PIL import Image
from support import read

import wayword

FUNCTION = """
import os

def caption(image):
    assert image.width != int(os.environ["FAILS_AT"])
    return f"{os.environ['CAPTION_MODEL']} {image.width}"
"""


def test_a_model_gets_one_bos_and_the_whole_photo_and_is_cached_by_version(tmp_path, monkeypatch):
    library = pytest.importorskip("transformers")
    folder, given = write_judge(tmp_path, has_bos=True), []
    kind, generate = library.LlavaForConditionalGeneration, library.GenerationMixin.generate
    monkeypatch.setattr(kind, "generate", lambda m, **k: given.append(k) or generate(m, **k))
    photo = np.zeros((16, 48, 3), np.uint8)
    photo[:, :8] = 255
    assert wayword.Captioner(folder)([photo]) == wayword.Captioner(folder)([photo])
    (inputs,) = given
    assert inputs["input_ids"][0].tolist().count(2) == 1
    assert inputs["pixel_values"][..., 0].min() > inputs["pixel_values"][..., -1].max()
    monkeypatch.setattr("transformers.__version__", "5.999.0")
    wayword.Captioner(folder)([photo])
    assert len(given) == 2


def test_a_functions_captions_serve_only_to_resume_an_import(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "served_captioner.py").write_text(FUNCTION, "utf-8")
    for width in 1, 2, 3:
        Image.new("RGB", (width, 1)).save(f"{width}.png")
    rows = "episode,instruction,x,y,image", "1,Go.,0,0,1.png", "1,,0,2,2.png", "1,,0,4,3.png"
    (tmp_path / "poses.csv").write_text("\n".join(rows), "utf-8")

    def run(model, out, fails_at=0):
        monkeypatch.setenv("CAPTION_MODEL", model)
        monkeypatch.setenv("FAILS_AT", str(fails_at))
        flags = "--captioner", "served_captioner:caption", "--holdout", 0, "--out", out
        return cli("data", "import", "poses.csv", *flags)

    def captions(out):
        return sorted(each[0] for each in read(tmp_path / out / "captions/building.json").values())

    assert run("old", "lab", fails_at=3).code == 2
    assert "captions of 2 photos" in run("old", "lab", fails_at=1).err
    assert captions("lab") == ["old 1", "old 2", "old 3"]
    (tmp_path / "lab").rename(tmp_path / "kept")
    assert run("new", "lab").code == 0
    assert captions("lab") == ["new 1", "new 2", "new 3"]
    monkeypatch.setenv("CAPTION_MODEL", "newer")
    assert wayword.Captioner("served_captioner:caption")(["1.png"]) == ["newer 1"]
