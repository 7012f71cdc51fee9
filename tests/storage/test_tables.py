import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import RESAVED

from wayword import InputError, InputWarning
from wayword.storage import table_files
from wayword.storage.table_files import read_table

NAMES = {"id": "id", "the_text": "text", "x": "x"}
CLEAN = 'id,the_text,x\n7,"café, then; left",1.5\n8,,-0.25\n'
ROWS = [{"id": 7, "the_text": "café, then; left", "x": 1.5}, {"id": 8.0, "x": -0.25}]
TYPED = {
    "a title": 'Run 3, "north wing"; x\n\n' + CLEAN,
    "semicolons": 'sep=;\nid;the_text;x\n7;"café, then; left";1,5\n8;;-0,25\n',
    "tabs": "id\tthe_text\tx\n7\tcafé, then; left\t1.5\n8\t\t-2.5e-1\n",
    "another case and order": 'X, The Text, ID\n1.5, "café, then; left", 7\n-.25,, 8',
    "empty rows and columns": ',id,the_text,x,\n,,,,\n,7,"café, then; left",1.5,\n,8,,-0.25\n',
    "quoted decimal commas": 'id,the_text,x\n7,"café, then; left","1,5"\n8,,"\u22120,25"\n',
    "a repeated header": CLEAN.replace("\n8", "\nid,the_text,x\n8"),
    "json lines": "\n".join(map(json.dumps, ROWS)),
    "a json list": json.dumps(ROWS, indent=2),
}


def read(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_table(tmp_path / "t.csv", NAMES, required=["id", "x"])
    return (
        list(table.columns["id"]),
        table.numbers("x").tolist(),
        list(table.columns.get("text", [])),
    )


EXPECTED = ["7", "8"], [1.5, -0.25], ["café, then; left", ""]


@pytest.mark.parametrize("way", RESAVED)
@pytest.mark.parametrize("form", TYPED)
def test_tables_as_people_save_them_read_alike(tmp_path, form, way):
    assert read(tmp_path, RESAVED[way](TYPED[form])) == EXPECTED


def test_parquet_reads_the_same(tmp_path):
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "p")
    assert read(tmp_path, (tmp_path / "p").read_bytes()) == EXPECTED


def test_excels_default_encoding_is_read_with_a_warning(tmp_path):
    with pytest.warns(InputWarning, match="Windows-1252"):
        assert read(tmp_path, CLEAN.encode("cp1252")) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            'id,x\n\n7,"1,234"',
            "line 3: x is '1,234', and its comma could mark decimals or thousands",
        ),
        ("id;x\n7;1.234,5", "line 2.*both commas and points"),
        ("id;x\n7;900\n8;1.800", "line 3.*its point could mark decimals or thousands"),
        ("id,x\n7,1,5", "line 2: 3 cells under 2 headings"),
        ("id,x\n7,2 m", "line 2: x is '2 m'; expected a number"),
        ("id,x\n7,inf", "too large"),
        ("id,x (cm)\n7,2", r"no column x; its headings are: id, x \(cm\)"),
        ("id,x,X\n7,1,2", "'x' and 'X' both mean x"),
        ('id,x,the_text\n7,1,"open\n8,2,shut\n', "is a quote left open"),
        ("id,x\n", "no rows"),
        ("\n", "empty"),
        ("<html>", "HTML page"),
        ("PK\x03\x04", "save the table as CSV"),
        ("PAR1 and no more", "cut short or damaged Parquet"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        read(tmp_path, content)


def test_too_many_rows_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(table_files, "MAX_ROWS", 1)
    with pytest.raises(InputError, match="limit of 1 rows"):
        read(tmp_path, CLEAN)


def test_times_may_be_iso_8601(tmp_path):
    (tmp_path / "t").write_text("x\n2026-01-01T01:00:00.5+01:00\n2026-01-01 00:00:02\n")
    assert np.diff(read_table(tmp_path / "t", NAMES, ["x"]).times("x")) == [1.5]
