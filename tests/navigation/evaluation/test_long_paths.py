"""One long path among many short ones costs only its own length."""

import json
import tracemalloc
from functools import partial

import pytest
from support import entry, save, write_data_folder

import wayword

COUNT = 1000
PACING = list("ab" * 1000)


def peak(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = write_data_folder(
        tmp_path_factory.mktemp("long"), [entry(i, "abcf") for i in range(COUNT)]
    )
    for name, first in ("short", list("ab")), ("long", PACING):
        walks = [first] + [list("abcf")] * (COUNT - 1)
        entries = [{"instr_id": f"{i}_0", "trajectory": walk} for i, walk in enumerate(walks)]
        save(folder / f"{name}.json", entries)
    return folder


def test_memory_follows_the_files_size(folder, cli):
    def use(name):
        split, log = ["--data", folder, "--split", "val"], folder / f"{name}.parquet"
        for words in (
            ["score", folder / f"{name}.json", *split, "--beacon"],
            ["import", folder / f"{name}.json", *split, "--out", log],
            ["export", log, "--out", folder / f"{name}-log.json"],
        ):
            assert cli("nav", *words).code == 0

    short, long = (peak(partial(use, name)) for name in ("short", "long"))
    # Padded to the longest, the viewpoints' numbers alone would take twice this.
    assert long - short < COUNT * len(PACING) * 4


def test_the_long_path_counts_as_one_episode(folder, cli):
    words = ["nav", "score", folder / "long.json", "--data", folder, "--split", "val", "--json"]
    scores = json.loads(cli(*words).out)
    assert scores["tl"] == pytest.approx((1999 * 2 + 7 * (COUNT - 1)) / COUNT)
    assert scores["ndtw"] == pytest.approx(100 * (COUNT - 1) / COUNT)
    assert scores["sr"] == pytest.approx(100 * (COUNT - 1) / COUNT)


def test_the_limit_is_2000_viewpoints(tmp_path, episodes):
    walks = {"1_0": [*PACING, "a"], "2_0": ["a"]}
    file = save(tmp_path / "p.json", [{"instr_id": i, "trajectory": w} for i, w in walks.items()])
    with pytest.raises(wayword.InputError, match="at most 2000"):
        wayword.score_file(file, episodes)
