"""The disk cache of encoded frames."""

import gymnasium as gym
import numpy as np
import pytest
from made_models import write_dual_encoder
from picture_corridor import FRAMES, OTHER, PLACES, SENTENCE, Corridor, cosines, shaping_of
from support import damaged_bytes

import wayword
from wayword.rewards.pretrained.cache import FrameCache
from wayword.rewards.pretrained.dual_encoder import DualEncoder


@pytest.fixture
def encoded(monkeypatch, tmp_path):
    """The size of each batch that the model is given, from an empty cache."""
    sizes, encode = [], DualEncoder.encode
    monkeypatch.setenv("WAYWORD_CACHE", str(tmp_path / "cache"))

    def counting(self, frames, prompts):
        sizes.append(len(frames))
        return encode(self, frames, prompts)

    monkeypatch.setattr(DualEncoder, "encode", counting)
    return sizes


def test_no_frame_is_encoded_twice_and_a_batch_goes_in_one_call(model, encoded):
    batch = gym.vector.SyncVectorEnv([Corridor] * 4)
    batch = wayword.add_reward(batch, f"hf:{model}", instruction=SENTENCE)
    batch.reset(seed=0)
    batch.step(np.array([0, 1, 1, 0]))
    assert encoded == [2]
    shaping_of(model)
    shaping_of(model, instruction=OTHER)
    assert sum(encoded) == len(FRAMES)


def test_changed_weights_do_not_read_the_old_cache(tmp_path):
    before = shaping_of(write_dual_encoder(tmp_path), pay="repeat")
    after = shaping_of(write_dual_encoder(tmp_path, seed=1), pay="repeat")
    assert after == pytest.approx(cosines(tmp_path, [SENTENCE])[PLACES, 0], abs=1e-5)
    assert after != pytest.approx(before, abs=1e-3)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-1000],
        lambda content: content[: len(content) // 2],
        lambda content: content[:8000] + bytes(100) + content[8100:],
        lambda content: b"not a database" * 100,
    ],
)
def test_a_damaged_cache_gives_the_same_rewards_and_mends_itself(model, encoded, tmp_path, damage):
    before = shaping_of(model, pay="repeat")
    (store,) = (tmp_path / "cache/frames").iterdir()
    store.write_bytes(damage(store.read_bytes()))
    assert shaping_of(model, pay="repeat") == pytest.approx(before, abs=1e-6)
    shaping_of(model)  # Damage may be met late, and then costs the frames that were read before it.
    encoded.clear()
    assert shaping_of(model, pay="repeat") == pytest.approx(before, abs=1e-6)
    assert not encoded


def test_no_damage_to_the_cache_changes_a_row(tmp_path, monkeypatch):
    def pixels(frames):
        return np.array(frames, dtype=np.float32).reshape(len(frames), -1)

    monkeypatch.setenv("WAYWORD_CACHE", str(tmp_path))
    store = FrameCache("key")
    store.rows(FRAMES, pixels)
    (file,) = (tmp_path / "frames").iterdir()
    for content in damaged_bytes(file.read_bytes(), 60):
        file.write_bytes(content)
        assert (store.rows(FRAMES, pixels) == pixels(FRAMES)).all()


def test_another_version_of_transformers_does_not_read_the_old_cache(model, encoded, monkeypatch):
    shaping_of(model)
    monkeypatch.setattr("transformers.__version__", "5.999.0")
    shaping_of(model)
    assert sum(encoded) == 2 * len(set(PLACES))
    monkeypatch.setattr("transformers.__version__", "4.57.1")
    with pytest.raises(wayword.InputError, match=r"4\.57\.1 .* needs version 5"):
        shaping_of(model)
