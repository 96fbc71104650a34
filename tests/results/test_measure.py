from pathlib import Path

import pytest

from harness.model.result import Result
from harness.records.record import Record
from harness.records.shapes import read_shapes
from results import measure
from results.suites import SUITES

RESULTS = Path(measure.__file__).parent


@pytest.mark.parametrize(
    ("card", "name"),
    [("NVIDIA H100 80GB HBM3", "h100"), ("NVIDIA A100-SXM4-80GB", "a100"), ("NVIDIA GeForce RTX 4070 Ti", "rtx4070ti")],
)
def test_records_are_named_for_the_card(card, name):
    assert measure.short_name(card) == name


def test_every_published_record_can_be_repeated():
    for path in RESULTS.glob("*.json"):
        assert path.name in {suite.file_name(path.name.partition("-")[0]) for suite in SUITES}


def test_deepbench_is_repeated_from_its_record(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = [Result(kernel, 16, 1760, 35, "pass", trans_b=True) for kernel in ("auto", "cublas")]
    Record({}, tuple(results)).save(Path("results/h100-deepbench.json"))
    (table,) = measure.shapes_flags(None)
    assert read_shapes(Path(table)) == [results[0].problem]
