import sys

import numpy as np
import pytest
from support import damaged_bytes

from wayword.common.storage.cache import cached_arrays


@pytest.fixture
def recall(tmp_path, monkeypatch):
    """A function that returns the cached array, which holds the number of times it was computed."""
    monkeypatch.setenv("WAYWORD_CACHE", str(tmp_path))
    counts = iter(range(1, 10**6))
    return lambda: cached_arrays("kind", "key", lambda: {"a": np.full(9, next(counts))})[
        "a"
    ].tolist()


@pytest.mark.parametrize("library", ["torch", "transformers", "tokenizers", "pillow"])
def test_nothing_is_used_again_once_a_library_is_upgraded(recall, tmp_path, monkeypatch, library):
    monkeypatch.delitem(sys.modules, {"pillow": "PIL"}.get(library, library), raising=False)
    assert recall() == recall() == [1] * 9
    (installed := tmp_path / f"site/{library}-99.0.dist-info").mkdir(parents=True)
    (installed / "METADATA").write_text(f"Name: {library}\nVersion: 99.0\n", "utf-8")
    monkeypatch.syspath_prepend(installed.parent)
    assert recall() == recall() == [2] * 9


def test_a_damaged_file_is_never_misread_and_is_written_again(recall, tmp_path):
    recall()
    (file,) = (tmp_path / "kind").iterdir()
    for content in damaged_bytes(file.read_bytes(), 40):
        file.write_bytes(content)
        assert (found := recall()) == recall() == [found[0]] * 9
