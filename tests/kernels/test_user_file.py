"""Files as people write them."""

import os
import shlex
from pathlib import Path

import pytest

from harness.errors import BadInput
from harness.kernels.grid import grid_for
from harness.kernels.signature import signatures
from harness.model.problem import Problem
from harness.model.settings import RunSettings
from harness.run.jobs import benchmark
from harness.system.paths import INCLUDE

KERNELS = Path(__file__).parent.parent / "samples"
PROBLEM, UNTIMED = Problem(35, 79, 19, 0.7, 1.3), RunSettings(time=False)
PROGRAM = {
    "entry": "sgemm<SIDE,SIDE,8>",
    "block": "SIDE,SIDE,1",
    "tile": "SIDE,SIDE",
    "row_axis": "x",
    "shared": "1024",
}
START = "float sum = 0;"


@pytest.mark.parametrize(
    ("encoding", "newline", "more"),
    [
        ("utf-8-sig", "\r\n", ""),
        ("utf-16", "\r\n", ""),
        ("gb18030", "\n", "#ifdef LADDER_EMULATOR\n#include <cublas_v2.h>\n#endif\n"),
    ],
)
def test_a_whole_program_runs_unedited_however_it_was_saved(worker, launched, tmp_path, encoding, newline, more):
    folder = tmp_path / "my kernels \N{CYRILLIC SMALL LETTER YA}"
    folder.mkdir()
    for name, saved in (("program.cu", "my program.cuh"), ("tiles.h", "tiles.h")):
        text = more + (KERNELS / name).read_text(encoding="utf-8")
        (folder / saved).write_text(text, encoding=encoding, newline=newline)
    result = benchmark(worker, launched(folder / "my program.cuh", **PROGRAM), PROBLEM, UNTIMED)
    assert result.status == "pass", result.reason
    assert not Path("host-code-ran").exists()


def test_a_header_of_ours_may_be_reached_by_a_relative_path(emulator, textbook, tmp_path):
    header = os.path.relpath(INCLUDE / "ptx" / "async_copy.cuh", tmp_path)
    kernel = textbook(("#define TILE", f'#include "{header}"\n#define TILE'), (START, f"{START} commit_copies();"))
    result = benchmark(emulator, kernel, PROBLEM, UNTIMED)
    assert result.status == "pass", result.reason


def test_missing_flags_are_shown_and_work(ladder):
    refused = ladder("bench", KERNELS / "program.cu")
    flags = shlex.split(refused.stderr.splitlines()[1].replace("ROWS,COLS", "SIDE,SIDE"))
    assert (refused.returncode, flags[::2]) == (2, ["--entry", "--block", "--tile", "--row-axis", "--shared"])
    assert ladder("bench", KERNELS / "program.cu", *flags, "--size", "33", "--backend", "emulator").returncode == 0


@pytest.mark.parametrize(
    ("text", "name", "roles"),
    [
        ("__global__ void k(float *dA, float *dB, float *dC, int m, int n, int k) {", "k", "A B C M N K"),
        ('extern "C" __global__ void k(float* matC, float* a_ptr, float B_d[], size_t width) {', "k", "C A B N"),
        ("__global__ void mv(float* A, float* x, float* y, int M, int N) {", "mv", "A B C M K"),
        (
            "namespace a { namespace { template <int X, class T = float> static __global__ /* ( */ void\n"
            "__launch_bounds__((X * X) / (2 * 2), 1) k(int M, int N, int K, const T* __restrict__ A, int lda,\n"
            "T* B, T* out, // the result\n float alpha = 1.0f) {",
            "a::k",
            "M N K A lda B C alpha",
        ),
    ],
)
def test_parameters_are_matched_by_name(text, name, roles):
    (signature,) = signatures(f"// __global__ void old(int x) {{\n__global__ void declared(int);\n{text}")
    assert (signature.name, signature.roles()) == (name, tuple(roles.split()))


@pytest.mark.parametrize(
    ("edits", "flags", "words"),
    [
        ([("float beta", "float gamma")], {}, "cannot tell what 'gamma'"),
        ([("int K, ", "")], {}, "takes one each of"),
        ([("__global__", "")], {}, "no __global__ function"),
        ([], {"entry": "dgemm"}, "no kernel named 'dgemm'; it has sgemm"),
        ([], {"row_axis": "z"}, "x or y"),
        ([], {"tile": "16"}, "ROWS,COLS"),
        ([], {"block": "16); int x = (1"}, "takes an expression"),
        ([], {"grid": "open('x')"}, "--grid takes"),
        ([], {"multiple_of": "0"}, "--multiple-of takes"),
        ([], {"multiple_of": "16"}, "try --size 48x80x32"),
        ([], {"block": "BLOCK"}, "--block does not compile"),
        ([("float", "double")], {}, r"stands for A, and must be a float\*"),
    ],
)
def test_bad_input_names_its_cause(emulator, textbook, edits, flags, words):
    with pytest.raises(BadInput, match=words):
        benchmark(emulator, textbook(*edits, **flags), PROBLEM, UNTIMED)


def test_a_compile_error_points_at_the_users_line(worker, textbook):
    result = benchmark(worker, textbook((START, "float sum = nought;")), PROBLEM, UNTIMED)
    assert result.status == "error"
    assert "mine.cu:13:" in result.reason or "mine.cu(13)" in result.reason


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ('asm volatile("mov.f32 %0, 0;" : "=f"(sum));', "mine.cu:13: the emulator cannot run raw inline PTX"),
        ("nvcuda::wmma::fragment<int> f;", "WMMA"),
        ("sum = __sinf(0);", "has no __sinf"),
    ],
)
def test_what_the_emulator_cannot_run_gets_no_verdict(emulator, textbook, code, words):
    result = benchmark(emulator, textbook((START, f"{START} {code}")), PROBLEM, UNTIMED)
    assert result.status == "skipped" and words in result.reason


def test_grid_expressions_divide_as_c_does():
    assert grid_for("(M + 15) / 16, ceil_div(N, 8), min(K, 3)", {"M": 35, "N": 79, "K": 19}) == (3, 10, 3)


def test_suggested_flags_spell_out_the_launchers_own_constants(tmp_path, launched):
    (tmp_path / "mine.cu").write_text("""
        const int DEPTH = 8;
        template <int BM, int BK> __global__ void sgemm(float* A, float* B, float* C, int M, int N, int K) {}
        void other() { const int BM = 32; }
        void run(float* A, float* B, float* C, int M, int N, int K) {
            const uint BM = 128, TM = 8;
            constexpr int SIDE = BM / TM;
            sgemm<BM, DEPTH><<<dim3(N / BM, M / BM), dim3(SIDE, (BM / TM)), BM * sizeof(float)>>>(A, B, C, M, N, K);
        }""")
    with pytest.raises(BadInput) as refusal:
        launched(tmp_path / "mine.cu")
    assert shlex.split(str(refusal.value).splitlines()[1]) == [
        *("--entry", "sgemm<128,DEPTH>", "--block", "(128/8),(128/8)"),
        *("--tile", "ROWS,COLS", "--shared", "128*sizeof(float)"),
    ]
