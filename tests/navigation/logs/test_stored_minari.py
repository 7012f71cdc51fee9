"""A Minari dataset that version 0.2.0 exported from `log-1.parquet`. Never regenerate it."""

import minari
import numpy as np
from support import ROOT, entry, write_data_folder

import wayword

STORED = ROOT / "tests/stored"


def test_the_stored_dataset_opens_in_wayword_and_in_minari(cli, tmp_path):
    entries = [
        entry(1, "abcf", ["turn left, go straight"] * 2),
        entry(2, "abde", ["turn left twice"]),
    ]
    data, back = write_data_folder(tmp_path / "data", entries), tmp_path / "back.parquet"
    result = cli("nav", "import", STORED / "minari-1", "--data", data, "--out", back)
    assert result.code == 0, result.err
    log, original = wayword.read_log(back), wayword.read_log(STORED / "log-1.parquet")
    assert (log.ids, log.instructions, log.kind) == (
        original.ids,
        original.instructions,
        original.kind,
    )
    assert log.actions.tolist() == [[1, 2, 2, 0], [1, 2, 2, 0], [1, 3, 2, 0]]
    assert (log.goal == original.goal).all()

    env = wayword.NavigationEnv(data, split="val", flat=True, reward="progress")
    for episode, name in zip(minari.MinariDataset(STORED / "minari-1/data"), log.ids, strict=True):
        first, _ = env.reset(options={"instr_id": name})
        later, rewards, *_ = zip(*map(env.step, episode.actions), strict=True)
        assert np.allclose([first, *later], episode.observations, atol=1e-5)
        assert np.allclose(rewards, episode.rewards)
