"""Tables as spreadsheets and scripts save them."""

import os

import pyarrow as pa
import pytest

from tests.support import read_csv
from turnnat_ray.corpus.rows import read_rows
from turnnat_ray.errors import InputError
from turnnat_ray.io.tables import read_parquet, write_table

CLEAN = "id,time_s,note\n007,1.5,café\n通话1,1203.25,two words\n"
EXPECTED = [("007", 1.5, "café"), ("通话1", 1203.25, "two words")]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SPELLINGS = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "old line ends": CLEAN.replace("\n", "\r").encode(),
    "semicolons and decimal commas": GERMAN.encode(),
    "thousands": GERMAN.replace("1203", "1.203").encode(),
    "thousands apart": GERMAN.replace("1203", "1\xa0203").encode(),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').encode(),
    "header case": CLEAN.replace("id,time_s,note", "ID,Time S,Note").encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n").encode(),
    "title": f'Calls, March,,\n"Exported: 1,2",,\n\n{CLEAN}'.encode(),
    "excel's hint": f"sep=;\n{GERMAN}".encode(),
    "empty columns": CLEAN.replace("\n", ",,\n").encode(),
    "index column": ",id,time_s,note\n0,007,1.5,café\n1,通话1,1203.25,two words".encode(),
    "joined files": CLEAN.replace("通", "id,time_s,note\n通").encode(),
}


def values(path):
    return [(r.first("id"), r.number_in("time_s"), r.first("note")) for r in read_rows(str(path))]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spreadsheets_file_reads_as_the_clean_one(tmp_path, spelling):
    (tmp_path / "t.csv").write_bytes(SPELLINGS[spelling])
    assert values(tmp_path / "t.csv") == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "id,time_s\ncafé,1".encode("cp1252"), "save it as UTF-8"),
        ("t.csv", b"PK\x03\x04...", "save the sheet as CSV"),
        ("t.csv", b"id,time_s\na,1\nb,1,5\n", "row 3: more cells than the header"),
        ("t.csv", b'id,time_s\na,1\n"b,2\nc,3\n', "row 3: .*quotes"),
        ("t.csv", b"id,time_s,ID\na,1,b\n", "two columns are named id"),
        ("t.csv", b'title\n\nid,time_s\na,"1,234"\n', r"row 4: .*could be 1\.234 or 1234"),
        ("t.csv", b"id,time_s\na,nan\n", "row 2: time_s must be a number.*'nan'"),
        ("t.csv", b"id,time_s\na,\n", "row 2: needs a number under time_s"),
        ("t.jsonl", b'{"id": "a", "time_s": 1}\n[1]\n', "row 2: expected an object"),
        ("t.jsonl", b"[" * 100_000, "row 1 is not valid JSON"),
        ("t.parquet", b"id,time_s\n", "cannot be read as a table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_ambiguous_or_broken_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        values(tmp_path / name)


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_formulas_are_inert_in_csv_exact_in_parquet_and_read_back(tmp_path, kind):
    ids = ["=1+1", "+A1", "-x", "@SUM(A1)", "-1.5", "it's"]
    write_table(str(tmp_path), "t", pa.table({"id": pa.array(ids, kind)}))
    guarded = [row["id"] for row in read_csv(tmp_path / "t.csv")]
    assert guarded == ["'=1+1", "'+A1", "'-x", "'@SUM(A1)", "-1.5", "it's"]
    assert read_parquet(str(tmp_path / "t.parquet"))["id"].to_pylist() == ids
    assert [row.first("id") for row in read_rows(str(tmp_path / "t.csv"))] == ids


def test_a_pipe_is_refused_without_waiting_for_it(tmp_path):
    os.mkfifo(pipe := tmp_path / "calls.csv")
    with pytest.raises(InputError, match="is a pipe"):
        list(read_rows(str(pipe)))
