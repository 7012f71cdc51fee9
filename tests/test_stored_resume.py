"""Runs that the first release left half-finished resume to the weights that it would reach."""

import shutil

import pytest
import torch
from made_pairs import write_pairs
from safetensors.torch import load_file
from support import ROOT, read, write_data_folder

import wayword

STORED = ROOT / "tests/stored"
SETTINGS = {
    "navigation": wayword.TrainSettings,
    "shaping": wayword.ShapeSettings,
    "matcher": wayword.MatcherSettings,
}


def flat(file, names, prefix=""):
    tensors = load_file(file)
    return torch.cat([tensors[prefix + name].double().flatten() for name in names])


def drops_out_as_released():
    """Whether this torch draws the masks that made the released weights. Older ones draw others."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        mask = torch.nn.functional.dropout(torch.ones(24), 0.5) > 0
    return mask.nonzero().flatten().tolist() == [2, 6, 7, 9, 10, 11, 12, 14, 15, 16, 17, 20, 22]


@pytest.mark.parametrize("name", ["sparse", "stitch", "room", "gym", "matcher"])
def test_a_half_finished_run_reaches_the_released_weights(tmp_path, name):
    if name == "matcher":
        pytest.importorskip("transformers", "5", "the stored encoder was saved by transformers 5")
    run = shutil.copytree(STORED / f"half-1-{name}", tmp_path / "run")
    config, expected = read(run / "config.json"), STORED / f"half-1-weights/{name}.safetensors"
    places = {
        "data": write_data_folder(tmp_path / "data", []),
        "logs": STORED / "log-1.parquet",
        "pairs": write_pairs(tmp_path / "pairs", 12),
        "encoder": STORED / "encoder",
    }
    settings = {key: places.get(key, value) for key, value in config["settings"].items()}
    options = {"pictures": False} if config["job"] == "shaping" else {}
    names = list(load_file(expected))
    half, released = flat(run / "checkpoint.safetensors", names, "model/"), flat(expected, names)

    wayword.train(SETTINGS[config["job"]](**settings), run, device="cpu", **options)

    # Another processor rounds differently, so the error is set against the way left to go.
    reached = flat(run / "checkpoint.safetensors", names, "model/")
    share = 0.01 if config["job"] == "shaping" or drops_out_as_released() else 0.4
    assert (reached - released).norm() < share * (half - released).norm()
