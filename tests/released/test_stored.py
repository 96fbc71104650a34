"""Records and tuning journals that commit e3bff22 wrote, and the reports that it made of them."""

import csv
import io
import json
import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent
RECORDS = sorted((HERE / "records").glob("*.json"))
LAUNCH = ["--block", "TILE,TILE", "--tile", "TILE,TILE", "--row-axis", "x"]

# Each was stopped after one configuration, by `--configs 1`.
SWEEPS = {
    "mine": ["mine.cu", "--param", "TILE=8,16"],
    "sliced": ["sliced.cu"],
    "portable": ["portable.cu", "--param", "SIDE=8,16", "--dtype", "int32", "--semiring", "min-plus"],
    "textbook": ["textbook.cu", *LAUNCH, "--param", "TILE=8,16"],
    "k0": ["k0", "--param", "SIDE=8,16"],
    "double_buffered": ["double_buffered", "--param", "BK=8,16"],
    "pipelined": ["pipelined", "--param", "STAGES=2,3"],
}
COMMON = ["--backend", "emulator", "--size", "35x79x19", "--ccbin", "./g++"]

each_record = pytest.mark.parametrize("record", RECORDS, ids=lambda path: path.stem)


def holds(new, old):
    """Whether `new` has all that `old` has."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_there_is_a_record_of_each_kind():
    kinds = {key for path in RECORDS for result in json.loads(path.read_text())["results"] for key in result["details"]}
    assert kinds == {
        "build",
        "check",
        "compare",
        "library",
        "mutant",
        "optimize",
        "profile",
        "sanitize",
        "stages",
        "tune",
    }


@each_record
def test_a_record_is_read_whole(ladder, record):
    old, new = json.loads(record.read_text()), json.loads(ladder("compare", record, record, "--json").stdout)
    for part in (old["environment"], *(result["details"] for result in old["results"])):
        part.pop("compare", None)
    assert holds(new, old)


def test_a_spreadsheet_keeps_its_columns_and_values(ladder):
    def rows(text):
        def number(cell):
            try:
                return float(cell)
            except ValueError:
                return cell

        return [{name: number(cell) for name, cell in row.items()} for row in csv.DictReader(io.StringIO(text))]

    old, new = (HERE / "records" / "all.csv").read_text(), ladder("report", *RECORDS, "--format", "csv").stdout
    assert holds(rows(new), rows(old))


def test_every_record_makes_a_page(ladder, tmp_path):
    assert ladder("report", *RECORDS, "--out", "all.html").returncode == 0
    page = (tmp_path / "all.html").read_text()
    assert [path.name for path in RECORDS if path.name not in page] == []
    assert "FAIL edges" in page and "Winners" in page


@pytest.mark.parametrize("name", SWEEPS)
def test_a_journal_resumes(ladder, files, name):
    shutil.copytree(HERE / "journals", files / ".ladder" / "tune")
    done = ladder("tune", *SWEEPS[name], *COMMON, "--seed", "2", "--json")
    record = json.loads(done.stdout)
    assert (done.returncode, record["environment"]["resumed"]) == (0, 1)
    stored, *measured = (result["details"]["tune"]["seed"] for result in record["results"])
    assert stored == 1 and measured and 1 not in measured
