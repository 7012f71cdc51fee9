from pathlib import Path

import pytest

from wayword.common.storage.pretrained import model_file


def test_weights_that_are_cut_short_in_the_hubs_cache_are_fetched_again(tmp_path, monkeypatch):
    hub, forced = pytest.importorskip("huggingface_hub"), []
    whole = (Path(__file__).parents[2] / "stored/encoder/model.safetensors").read_bytes()
    (cached := tmp_path / "model.safetensors").write_bytes(whole[:-1000])

    def download(model, name, revision, force_download=False):
        if force_download:
            forced.append(name)
            cached.write_bytes(whole)
        return cached

    monkeypatch.setattr(hub, "hf_hub_download", download)
    for _ in range(2):
        assert model_file("some/model", "model.safetensors").read_bytes() == whole
    assert forced == ["model.safetensors"]
