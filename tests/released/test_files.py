"""Kernels and programs that were written by the pages of commits e3bff22 and e16b212."""

import dataclasses
import json

import pytest

import harness
import harness.plans
from harness.plans import CU

HEADERS = """
    layout.cuh matrix.cuh patch.cuh portable.cuh quads.cuh rung.cuh strided.cuh tile_copier.cuh opencl_names.h
    ptx/async_copy.cuh ptx/bulk_copy.cuh ptx/mma.cuh ptx/pin.cuh ptx/shared.cuh ptx/wgmma.cuh
"""
LAUNCH = ["--entry", "sgemm", "--block", "TILE,TILE", "--tile", "TILE,TILE", "--row-axis", "x"]
EMULATED = ["--backend", "emulator"]


NAMES_FOR_PLANS = """
    CU SUPPORT Device Entry EntryFinder Layout Macros Pass Plan Pointer Problem borrow ceil_div epilogue
    one_block_a_tile operands output read_declaration renamed strided tensor_map with_aligned_copies
    with_packed_copies
"""


def test_a_plan_file_can_import_every_name_that_it_could():
    assert [name for name in NAMES_FOR_PLANS.split() if not hasattr(harness.plans, name)] == []


def test_every_header_is_still_there():
    assert [name for name in HEADERS.split() if not (CU / "include" / name).is_file()] == []


@pytest.mark.parametrize("arguments", [["mine.cu"], ["sliced.cu"], ["textbook.cu", *LAUNCH]], ids=lambda a: a[0])
def test_a_file_passes_check(ladder, files, arguments):
    done = ladder("check", *arguments, *EMULATED)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_plan_file_gets_strides_and_may_ask_for_copies(ladder, files):
    (files / "shapes.csv").write_text("m,n,k,trans_a,trans_b\n9,7,5,T,T\n9,7,50,T,N\n")
    done = ladder("bench", "sliced.cu", "--shapes", "shapes.csv", "--beta", "1.5", "--json", *EMULATED)
    assert [(r["status"], r["scratch_bytes"]) for r in json.loads(done.stdout)["results"]] == [
        ("pass", 4 * (9 + 7) * 5),
        ("pass", 2 * 4 * 9 * 7),
    ]


@pytest.mark.parametrize("flags", [[], ["--dtype", "float64"], ["--dtype", "int32", "--semiring", "min-plus"]])
def test_a_portable_file_takes_the_types_that_it_took(ladder, files, flags):
    assert ladder("bench", "portable.cu", "--size", "35x79x19", *flags, *EMULATED).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["bench", "mine.cu", "--size", "9"], 0),
        (["bench", "textbook.cu", "--size", "33", *LAUNCH, "--tile", "32,32"], 1),
        (["bench", "missing.cu"], 2),
        (["bench", "cublas", "--size", "9"], 3),
    ],
)
def test_exit_statuses(ladder, files, arguments, status):
    assert ladder(*arguments, *EMULATED).returncode == status


def test_a_report_from_python_is_plain_data(files):
    options = {"block": (16, 16), "tile": "TILE,TILE", "row_axis": "x", "multiple_of": 1, "entry": "sgemm"}
    options |= {"defines": {"UNUSED": 1}, "include": files, "fast_math": False, "ccbin": None, "shared": 0}
    options |= {"backend": "emulator", "device": 0, "timeout": 30, "seed": 5, "grid": None}
    report = harness.check(files / "textbook.cu", only="squares,edges", skip=["edges"], size=[16, "32"], **options)
    (result,) = report.results
    assert report and (report.properties["squares"], report.properties["edges"]) == ("pass", "skipped")
    assert (result.problem.m, result.params, result.conditions) == (128, {"UNUSED": "1"}, {})
    assert (list(result.details), result.details.get("tune"), result.details["check"]["seed"]) == (["check"], None, 5)
    report.save(files / "saved.json")
    (saved,) = json.loads((files / "saved.json").read_text())["results"]
    assert json.loads(json.dumps(dataclasses.asdict(result))) == saved
    assert json.loads(json.dumps(result.details)) == saved["details"]
