import gzip
import json

import pytest
from support import RESAVED, damaged_bytes

from wayword import InputError
from wayword.storage import text
from wayword.storage.records import read_records

ROWS = [{"id": 1, "text": "दाएँ मुड़ें"}, {"id": 2, "text": "a\u2028b"}]
LAYOUTS = {
    "list": json.dumps(ROWS, indent=1, ensure_ascii=False),
    "lines": "\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS),
}


def rows_of(tmp_path, content):
    path = tmp_path / "rows.json"
    path.write_bytes(content)
    return [record.fields for record in read_records(path)]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("way", RESAVED)
def test_a_resaved_file_reads_like_a_clean_one(tmp_path, layout, way):
    assert rows_of(tmp_path, RESAVED[way](LAYOUTS[layout])) == ROWS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html><html>Not found</html>", "HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b'[{"a": 1} {"a": 2}]', "malformed JSON at line 1, column 11"),
        (b'{"a": 1}\n{"a": ', "line 2: the JSON is cut short"),
        (gzip.compress(b"[{}]" * 50)[:-9], "gzip stream is cut short"),
        (b'["\xe9"]', "not UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (b"[" + b"9" * 5000 + b"]", "too many digits"),
        (b"[3]", "entry 1: expected an object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_names_the_file_and_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=f"rows.json.*{cause}"):
        rows_of(tmp_path, content)


def test_a_file_cut_anywhere_says_so(tmp_path):
    whole = json.dumps([{"a": [1.5e-3, True, None], "b": "caf\u00e9 au lait"}], indent=1).encode()
    for length in range(1, len(whole)):
        with pytest.raises(InputError, match="cut short"):
            rows_of(tmp_path, whole[:length])


@pytest.mark.parametrize(("limit", "start"), [("MAX_FILE", b"["), ("MAX_LINE", b'{"a":')])
def test_input_past_a_limit_is_refused(tmp_path, monkeypatch, limit, start):
    monkeypatch.setattr(text, limit, 2**20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        rows_of(tmp_path, gzip.compress(start + b" " * 2**23))


@pytest.mark.parametrize("way", ["bom", "gzip", "utf-16"])
def test_random_damage_gives_only_clean_errors(tmp_path, way):
    refused = 0
    for content in damaged_bytes(RESAVED[way](LAYOUTS["list"]), 200):
        try:
            rows_of(tmp_path, content)
        except InputError:
            refused += 1
    assert refused > 100
