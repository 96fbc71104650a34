"""A table as people save it reads like the clean one, or is refused with its line."""

import pytest

from harness.errors import BadInput
from harness.model.problem import Problem
from harness.records import shapes
from harness.records.shapes import read_shapes

CLEAN = "m,n,k,trans_a,trans_b\n1024,16,512,T,N\n35,8,500000,N,N\n"
PROBLEMS = [Problem(1024, 16, 512, trans_a=True), Problem(35, 8, 500000)]

SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "upper case": CLEAN.upper(),
    "lower case": CLEAN.lower(),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "UTF-16": CLEAN.encode("utf-16"),
    "a title in Latin-1": ("Größen, 2024\n\n" + CLEAN).encode("latin-1"),
    "empty rows": CLEAN.replace("\n", "\n,,,,\n\n"),
    "other columns, in any order": 'Trans B,k,note,N,TransA,M,#\n0,512,"a, b",16,1,1024,1\n0,500000,,8,0,35,2\n',
    "quoted thousands": CLEAN.replace("1024", '"1,024"').replace("500000", '"500,000"'),
    "decimals": CLEAN.replace("1024", "1024.0"),
    "exact exponents": CLEAN.replace("1024", "1.024000e+03").replace("500000", "5e+05"),
    "true and false": CLEAN.replace(",T", ",TRUE").replace(",N", ",false"),
    "transpose spelled out": CLEAN.replace("trans_a", "A Transpose").replace("trans_b", "transpose_b"),
    "a header as np.savetxt writes it": "# " + CLEAN,
    "two files joined": CLEAN + CLEAN,
    "a code fence": f"```csv\n{CLEAN}```\n",
    "a total": "set,m,n,k,trans_a\nx,1024,16,512,T\nx,35,8,500000,N\nTotal,1059,24,500512,\n",
}


def read(tmp_path, content, **keywords):
    (tmp_path / "shapes.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_shapes(tmp_path / "shapes.csv", **keywords)


@pytest.mark.parametrize("variant", SAME)
def test_it_reads_as_the_clean_file(tmp_path, variant):
    assert read(tmp_path, SAME[variant]) == PROBLEMS


def test_column_major_swaps_the_operands(tmp_path):
    assert read(tmp_path, CLEAN, column_major=True) == [Problem(16, 1024, 512, trans_b=True), Problem(8, 35, 500000)]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("m,n,k\n1.024,2,3", "line 2: m is '1.024', where the point may mark thousands"),
        ("m,n,k\n1,2,3\n\n1,024,2,3", "line 4: 4 cells under 3 headings"),
        ("m,n,k,note\n1,024,2,3", "line 2: n is '024'"),
        ("m,n,k\n1.02E+03,2,3", "line 2: .* may have been rounded"),
        ("m,n,k\n1,2.5,3", "line 2: n is '2.5'"),
        ("m,n,k\n1,2,-3", "line 2: k is '-3'"),
        ("m,n,k\n1,,3", "line 2: n is empty"),
        ("m,n,k\n1,2,99999999999", "line 2: .* out of range"),
        ("m,n,k,trans_a\n1,2,3,maybe", "line 2: trans_a is 'maybe'"),
        ("m,n,k,trans_a\n1,2,3", "line 2: the row ends before trans_a"),
        ("title\nm,n,k,M\n1,2,3,4", "line 2: two columns are named m"),
        ("m,n,k\n", "no rows"),
        ("1,2,3\n", "no header row"),
        (b"PK\x03\x04\x00\xff", "no header row|not a text table"),
    ],
)
def test_what_is_ambiguous_gets_its_line_and_cause(tmp_path, content, words):
    with pytest.raises(BadInput, match=words):
        read(tmp_path, content)


def test_a_file_past_the_limit_is_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr(shapes, "LARGEST_FILE", 10)
    with pytest.raises(BadInput, match="the limit for a table"):
        read(tmp_path, CLEAN)


def test_a_table_past_the_limit_in_rows_is_refused(tmp_path):
    (path := tmp_path / "shapes.csv").write_text("m,n,k\n" + "1,2,3\n" * 1_000_000)
    with pytest.raises(BadInput, match="more than 100,000 rows"):
        shapes.read_shapes(path)
