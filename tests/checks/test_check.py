"""The checker is given wrong kernels and honest ones, and has to tell them apart."""

import json
import runpy
import shlex
from pathlib import Path

import pytest

from harness.checks.sanitize import sanitize
from harness.checks.scope import Scope, scope_of
from harness.checks.verdict import check
from harness.errors import BadInput
from harness.frontends.dispatch import resolve
from harness.model.problem import Problem
from harness.model.properties import PROPERTIES
from harness.model.settings import RunSettings
from harness.output.check import check_text

KERNELS = Path(__file__).parent.parent / "samples"
FAULTS = runpy.run_path(str(KERNELS / "faults.py"))
VALUES, MEMORY, STORE, START = (FAULTS[name] for name in ("VALUES", "MEMORY", "STORE", "START"))
FLAGS = ("--block", "TILE,TILE", "--tile", "TILE,TILE", "--row-axis", "x")
SANITIZED = ["bounds", "alignment", "races", "uninitialised", "barriers", "inputs"]
ENDLESS = "for (volatile unsigned turns = 0; M > 0; turns = turns + 1) {}"
SAMPLED = ["large", "large-index", "large-grid"]
SETTINGS = RunSettings(seed=3)


def failed(result):
    return {name for name, found in result.details.check.properties.items() if found.state == "fail"}


@pytest.mark.parametrize("fault", VALUES)
def test_a_wrong_value_fails_its_own_property_and_no_other(emulator, textbook, fault):
    properties, words, edits = VALUES[fault]
    result = check(emulator, textbook(*edits), SETTINGS, scope_of([*SANITIZED, *SAMPLED], []))
    assert (result.status, failed(result)) == ("fail", properties)
    assert words in check_text([result], verbose=True)


@pytest.mark.parametrize("fault", MEMORY)
def test_a_memory_fault_is_found_with_file_line_and_thread(emulator, textbook, fault):
    properties, words, edits, _ = MEMORY[fault]
    kernel = textbook(*edits)
    result = check(emulator, kernel, SETTINGS, scope_of([], SANITIZED))
    assert result.status == "fail"
    assert (
        properties
        <= failed(result)
        <= properties | ({"uninitialised", "races"} if fault in ("first_barrier", "overwrites_input") else set())
    )
    found = result.details.check.properties[min(properties)]
    assert words in found.message and "thread (" in found.message and found.file == kernel.path.name
    changed = kernel.path.read_text().splitlines()[found.line - 1] not in (KERNELS / "textbook.cu").read_text()
    assert changed or fault in ("first_barrier", "second_barrier", "unwritten_shared", "divergent_barrier")


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("reversed_kahan", {"block": "64", "grid": "ceil_div(M * N, 64)"}),
        ("shuffles", {"block": "32,4", "grid": "ceil_div(M * N, 4)"}),
        ("atomics", {"block": "8,8", "tile": "1,8", "row_axis": "x"}),
        ("split_k", {"block": "128", "grid": "ceil_div(M * N, 128), 3"}),
    ],
)
def test_an_honest_kernel_passes_whatever_its_order(worker, launched, name, flags):
    kernel = launched(KERNELS / "honest.cu", entry=name, **flags)
    skip = ["large-index", "large-grid", *["beta-zero"] * (name == "split_k")]
    skip += SANITIZED if worker.device.arch else []  # compute-sanitizer takes seconds to start
    sizes = (Problem(64, 64, 64), Problem(35, 79, 19), Problem(3, 5, 4099))
    result = check(worker, kernel, SETTINGS, Scope(frozenset(skip), sizes))
    assert result.status == "pass", check_text([result])


def test_an_endless_loop_ends_within_the_timeout_and_the_next_kernel_runs(worker, textbook):
    result = check(worker, textbook((START, f"{START} {ENDLESS}")), RunSettings(timeout=0.5))
    assert (result.status, failed(result)) == ("error", {"finishes"})
    assert "hung: still running after 0.5 s" in check_text([result])
    assert check(worker, *resolve(["coalesced"]), SETTINGS, scope_of([], ["squares"])).status == "pass"


def test_a_crash_is_placed(emulator, textbook):
    result = check(emulator, textbook((STORE, "*(volatile float*)(16 * (size_t)M) = sum;")), SETTINGS)
    assert {"finishes", "bounds"} <= failed(result)
    assert "in no buffer" in result.details.check.properties["bounds"].message


def test_the_verdict_names_what_holds_and_its_command_repeats_the_fault(ladder, textbook):
    unguarded = [(FAULTS["GUARD_A"], "true ?"), (STORE, "*c = alpha * sum + beta * *c;")]
    path = textbook(*unguarded, name="my kernel.cu").path
    done = ladder("check", path.name, *FLAGS, "--backend", "emulator", "--out", "record.json")
    (result,) = json.loads((path.parent / "record.json").read_text())["results"]
    properties = result["details"]["check"]["properties"]
    assert (done.returncode, list(properties)) == (1, list(PROPERTIES))
    assert [name for name in properties if properties[name]["state"] == "fail"] == ["edges", "beta-zero", "bounds"]
    assert properties["edges"]["size"] == "1x1x1" and properties["edges"]["map"]
    assert f"(seed {result['details']['check']['seed']})" in done.stdout
    assert done.stdout.startswith("FAIL (") and len(done.stdout.splitlines()) <= 22
    again = ladder(*shlex.split(properties["edges"]["repeat"])[1:])
    assert again.returncode == 1 and properties["edges"]["message"] in again.stdout

    narrowed = ladder("check", path.name, *FLAGS, "--multiple-of", "16", "--skip", "beta-zero", "--backend", "emulator")
    assert narrowed.returncode == 0
    assert "Only for sizes that are multiples of 16,16,16 and" in narrowed.stdout
    assert "Skipped: beta-zero." in narrowed.stdout


def test_new_writes_a_file_that_passes_and_never_replaces_one(ladder, tmp_path):
    assert ladder("new", "mine").returncode == 0
    assert ladder("check", "mine.cu", "--backend", "emulator").returncode == 0
    (tmp_path / "mine.cu").write_text("mine")
    assert (ladder("new", "mine.cu").returncode, (tmp_path / "mine.cu").read_text()) == (2, "mine")


def test_large_sizes_are_a_stated_limit_unless_they_are_required(worker, textbook):
    limits = ["large-index", "large-grid"]
    assert check(worker, textbook(), SETTINGS, scope_of([], limits[:1], require=limits[:1])).status == "pass"
    narrow = textbook(("long long", "int"), *VALUES["axes_swapped"][2], name="narrow.cu", row_axis="y")
    stated = check(worker, narrow, SETTINGS, scope_of([], ["squares", *limits]))
    assert stated.status == "pass"
    assert stated.details.check.only_for == ["matrices of under 2^31 elements", "M up to 1,048,560"]
    required = check(worker, narrow, SETTINGS, scope_of([], ["squares"], require=limits))
    assert (required.status, failed(required)) == ("fail", {*limits, "required"})


def test_a_property_cannot_be_both_required_and_skipped():
    with pytest.raises(BadInput, match="large-index is both required and skipped"):
        scope_of(["large-index"], [], require=["large-index"])


def test_a_thread_may_return_before_a_barrier_once_it_has_done_what_the_others_have(emulator, textbook):
    late = "volatile float unused = K ? As[0][0] : 0;\nif (row >= M) return;\n__syncthreads();\nif (row < M && col < N)"
    kernel = textbook(("if (row < M && col < N)", late))
    (result,) = sanitize(emulator, [kernel], [Problem(35, 79, 19)], SETTINGS)
    assert result.status == "pass", result.reason


def test_a_claim_too_large_for_the_emulator_is_refused_at_once(emulator, textbook):
    result = check(emulator, textbook(multiple_of="1024"), SETTINGS)
    assert (result.status, "1024x1024x1024, is too large" in result.reason) == ("skipped", True)


def test_rectangles_stay_rectangles_under_a_claim_of_multiples(emulator, textbook):
    kernel = textbook(*VALUES["squares_only"][2], multiple_of="192")
    assert failed(check(emulator, kernel, SETTINGS, scope_of([], ["rectangles"]))) == {"rectangles"}
