"""No output flag replaces a source or an input."""

from pathlib import Path

import pytest

RECORD = Path(__file__).parent.parent / "released" / "e3bff22" / "records" / "h100-held.json"
BENCH = ["bench", "mine.cu", "--backend", "emulator"]

COMMANDS = [
    ["report", "run.json", "--format", "md", "--out", "mine.cu"],
    ["report", "run.json", "--format", "csv", "--out", "header.h"],
    ["report", "run.json", "--format", "html", "--out", "arrays.npz"],
    ["report", "run.json", "--format", "md", "--out", "other.json"],
    ["report", "run.json", "--out", "shapes.csv"],
    ["report", "run.json", "--out", "link.md"],
    ["report", "run.json", "--pictures", "pictures"],
    [*BENCH, "--size", "4", "--out", "mine.cu"],
    [*BENCH, "--size", "4", "--out", "header.h"],
    [*BENCH, "--size", "4", "--out", "values.json"],
    [*BENCH, "--shapes", "shapes.json", "--out", "shapes.json"],
    ["optimize", "mine.cu", "naive", "--backend", "emulator", "--report", "link.md"],
    ["compare", "run.json", "other.json", "--out", "./other.json"],
]


@pytest.fixture
def contents(tmp_path, kernel_file):
    """Fills the folder, and gives a function that reads all of it."""
    kernel_file(
        "coalesced", ("constexpr int TILE", 'constexpr int VALUES[] =\n#include "values.json"\n;\nconstexpr int TILE')
    )
    texts = {"values.json": "{1, 2}", "header.h": "{1, 2}", "arrays.npz": "PK", "shapes.csv": "m,n,k\n1,2,3\n"}
    texts |= {"shapes.json": texts["shapes.csv"], "run.json": RECORD.read_text(), "other.json": RECORD.read_text()}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "pictures").mkdir()
    for link in ("link.md", "pictures/ladder.svg"):
        (tmp_path / link).symlink_to(tmp_path / "mine.cu")
    return lambda: {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_it_is_refused_and_nothing_changes(ladder, contents, command):
    before, done = contents(), ladder(*command)
    assert (done.returncode, "would replace" in done.stderr) == (2, True), done.stderr
    assert contents() == before


def test_an_earlier_output_is_replaced(ladder, contents):
    for command in (["report", "run.json", "--out", "all.csv"], [*BENCH, "--size", "4", "--out", "other.json"]):
        assert [ladder(*command).returncode for _ in range(2)] == [0, 0]
