import json
import math
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import BadInput
from harness.model.details import Details, TuneDetails
from harness.model.result import Diagnostic, Result
from harness.records.record import Record, load_record
from harness.system.files import require_writable

RESULT = Result(
    "naïve",
    35,
    79,
    19,
    "pass",
    params={"BK": "8"},
    median_ms=0.25,
    spread=0.01,
    trials=5,
    diagnostics=(Diagnostic("low-reuse", "why", "my.cu", 7, "how", "shared_mem"),),
    details=Details(stages={"compute_ms": 1.5}),
)
RECORD = Record({"card": "H100", "flags": ["--mode=release"]}, (RESULT,))
TEXT = RECORD.to_json()


@pytest.fixture
def load(tmp_path):
    def write_and_load(content):
        (tmp_path / "r.json").write_bytes(content.encode() if isinstance(content, str) else content)
        return load_record(tmp_path / "r.json")

    return write_and_load


def with_result(**changes):
    content = json.loads(TEXT)
    content["results"][0].update(changes)
    return json.dumps(content)


def test_a_saved_record_reads_back_equal(tmp_path):
    RECORD.save(tmp_path / "new" / "r.json")
    assert load_record(tmp_path / "new" / "r.json") == RECORD
    assert os.listdir(tmp_path / "new") == ["r.json"]


def test_non_finite_numbers_are_saved_as_null(load):
    failed = Record({}, (Result("k", 1, 1, 1, "fail", error_ratio=math.inf, max_abs_diff=math.nan),))
    assert "Infinity" not in failed.to_json()
    assert load(failed.to_json()).results == (Result("k", 1, 1, 1, "fail"),)


AS_PEOPLE_SAVE_IT = {
    "a BOM": TEXT.encode("utf-8-sig"),
    "redirected in PowerShell": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "reformatted": json.dumps(json.loads(TEXT), indent="\t", sort_keys=True, ensure_ascii=False),
    "every number a float": json.dumps(json.loads(TEXT, parse_int=float)),
    "null for what is empty": with_result(reason=None, conditions=None),
    "a field from a later release": with_result(joules=3),
}


@pytest.mark.parametrize("form", AS_PEOPLE_SAVE_IT)
def test_a_record_as_people_save_it_reads_like_a_clean_one(load, form):
    assert load(AS_PEOPLE_SAVE_IT[form]) == RECORD


DAMAGED = [
    ("", "not whole JSON"),
    (TEXT[: len(TEXT) // 2], "not whole JSON"),
    (b"\x89PNG\r\n\x1a\n\0", "not whole JSON"),
    ("[" * 100_000, "not whole JSON"),
    ("[]", "no format number"),
    ('{"format": true}', "no format number"),
    ('{"format": 2, "anything": 0}', "has format 2, and this gemm-ladder reads up to 1"),
    ('{"format": 1, "environment": {}}', "missing required field `results`"),
    ('{"format": 1, "environment": [], "results": []}', "got `array`.*environment"),
    ('{"format": 1, "environment": {}, "results": [{"kernel": "k"}]}', r"field `m`.*results\[0\]"),
    (with_result(status="fine"), "'fine'.*status"),
    (with_result(median_ms="1.5"), "got `str`.*median_ms"),
    (with_result(median_ms=math.nan), "median_ms is out of range"),
    (with_result(median_ms=10**400), r"\.median_ms is out of range"),
    (with_result(median_ms=-1), "median_ms is negative"),
    (with_result(m=1.5), r"got `float`.*\.m"),
    (with_result(m=-4), "size -4 is out of range"),
    (with_result(details={"tune": 3}), "in tune"),
    (with_result(details={"check": []}), "in check"),
    (with_result(details={"profile": {"passes": 1}}), "in profile"),
    (with_result(details={"build": [{"entry": "a", "registers": "many"}]}), "in build.*registers"),
    (
        with_result(details="@").replace('"@"', '{"a": ' + "[" * 900 + "]" * 900 + "}"),
        "(100 levels deep|not whole JSON)",
    ),
]


@pytest.mark.parametrize(("content", "cause"), DAMAGED, ids=[cause for _, cause in DAMAGED])
def test_a_damaged_record_is_refused_with_its_name_and_the_cause(load, content, cause):
    with pytest.raises(BadInput, match=rf"r\.json .*{cause}"):
        load(content)


_ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


@given(st.sampled_from(sorted(json.loads(TEXT)["results"][0])), _ANY_JSON)
def test_any_value_in_any_field_is_refused_or_survives_saving(tmp_path_factory, name, value):
    path = tmp_path_factory.getbasetemp() / "any.json"
    path.write_text(with_result(**{name: value}))
    try:
        record = load_record(path)
    except BadInput as error:
        assert "is damaged" in str(error)
    else:
        record.save(path)
        assert load_record(path).to_json() == record.to_json()


def test_a_missing_file_or_a_folder_is_bad_input(tmp_path):
    for path in (tmp_path / "absent.json", tmp_path):
        with pytest.raises(BadInput, match="cannot read"):
            load_record(path)


def test_a_place_that_cannot_be_written_is_refused_before_the_run(tmp_path):
    (tmp_path / "file").write_text("kept")
    for path in (tmp_path, tmp_path / "file" / "r.json"):
        with pytest.raises(BadInput, match="cannot write"):
            require_writable(path)


def test_details_are_typed_by_attribute_and_as_stored_by_key(load):
    stored = {"tune": {"winner": True, "from a later release": [1]}, "unknown": {"a": None}}
    (result,) = load(with_result(details=stored)).results
    assert (result.details.tune, result.details.check) == (TuneDetails(winner=True), None)
    assert result.details == stored
    assert result.with_details(tune=TuneDetails(untried=3)).details.tune.untried == 3
