import gzip
import json

import pytest
from support import RESAVED, damaged_bytes

from wayword import InputError, InputWarning
from wayword.common.storage import records, text
from wayword.common.storage.records import read_records
from wayword.common.storage.toml import read_toml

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
        (b'[{"a": 1}\n {"a": 2}]', "malformed JSON at line 2, column 2"),
        (b'{"a": 1}\n{"a": 2,}', "line 2: malformed JSON at column [89], before"),
        (b'{"a": 1}\n{"a": ', "line 2: the JSON is cut short"),
        (gzip.compress(b"[{}]" * 50)[:-9], "gzip stream is cut short"),
        (b'["caf\xc3\xa9",\n"\xe9"]', "line 2: not UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (b"[" + b"9" * 5000 + b"]", "too many digits"),
        (b"[3]", "entry 1: expected an object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_names_the_file_and_the_cause(tmp_path, content, cause):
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
@pytest.mark.filterwarnings("ignore::wayword.common.errors.InputWarning")
def test_random_damage_gives_only_clean_errors(tmp_path, way):
    refused = 0
    for content in damaged_bytes(RESAVED[way](LAYOUTS["list"]), 200):
        try:
            rows_of(tmp_path, content)
        except InputError:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize(
    "sentence", ["é", "Иди", "走", "+AGE-", "~{ab~}", "\x1b$B", "\ufffd", "ಬಲ"]
)
@pytest.mark.parametrize("opening", ["", "# coding: cp1251\n", "<meta charset=gbk>", "BM", "\x01"])
def test_valid_utf8_is_never_misread(tmp_path, opening, sentence):
    for padding in 0, 1, 40:
        content = opening + "a" * padding + sentence
        (tmp_path / "t").write_bytes(content.encode())
        assert text.read_text(tmp_path / "t") == content


@pytest.mark.parametrize("bytes_in_sample", [0, 1, 2])
def test_utf8_is_read_when_the_detectors_sample_ends_before_or_inside_a_character(
    tmp_path, bytes_in_sample
):
    ascii_lines = ("a" * 1023 + "\n") * (text.SAMPLE_BYTES // 1024)
    content = ascii_lines[: text.SAMPLE_BYTES - bytes_in_sample] + "走"
    (tmp_path / "t").write_bytes(content.encode())
    assert text.read_text(tmp_path / "t")[-2:] == content[-2:]


def test_json_in_a_code_page_is_read_and_said_to_be(tmp_path):
    rows = [{"text": "Иди прямо и поверни налево"}]
    with pytest.warns(InputWarning, match="read as cp1251"):
        assert rows_of(tmp_path, json.dumps(rows, ensure_ascii=False).encode("cp1251")) == rows


@pytest.mark.parametrize("short_by", range(-2, 8))
def test_lines_keep_their_numbers_across_blocks(tmp_path, short_by):
    long_line = "a" * (text.BLOCK_CHARACTERS - short_by)
    (tmp_path / "t").write_bytes(f"\n\r\n{long_line}\r\n\n\n\n\nf\rg".encode())
    lines = [(number, len(line)) for number, line in text.read_lines(tmp_path / "t")]
    assert lines == [(3, len(long_line)), (8, 1), (9, 1)]


def test_a_small_file_of_millions_of_objects_is_refused_unparsed(tmp_path, monkeypatch):
    (tmp_path / "t").write_bytes(gzip.compress(b"[" + b"{}," * 10_000_000 + b"{}]", 1))
    monkeypatch.setattr(records.json, "loads", None)
    with pytest.raises(InputError, match="limit of 10,000,000 lists and objects"):
        next(read_records(tmp_path / "t"))


@pytest.mark.parametrize("form", ["{} = 1", "[{}]", "a = {{ {} = 1 }}"])
@pytest.mark.parametrize("part", ["a", ' "b.c" ', "'d'"])
def test_a_toml_key_of_very_many_parts_is_refused(tmp_path, form, part):
    floats = f"x = {[0.5] * 99}\n"
    (tmp_path / "t").write_text(floats + form.format(".".join([part] * 8)))
    assert len(read_toml(tmp_path / "t").fields) == 2
    (tmp_path / "t").write_text(floats + form.format(".".join([part] * 99)))
    with pytest.raises(InputError, match=r"line 2: .* limit of 32 dotted parts"):
        read_toml(tmp_path / "t")
