import json
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest

from harness.checks.probes import Probes
from harness.checks.sanitize import sanitize
from harness.checks.sanitizers import in_emulator, on_gpu, with_lines
from harness.kernels.catalog import kernel_from_file
from harness.model.problem import Problem
from harness.model.settings import RunSettings
from harness.model.target import Target

MEMORY = runpy.run_path(str(Path(__file__).parent.parent / "samples" / "faults.py"))["MEMORY"]
PUT = "c.put(row, col, sum);"


def test_a_planted_overrun_and_a_planted_race_fail_with_file_and_line(ladder, kernel_file, worker):
    path = kernel_file("shared_mem", (PUT, f"{PUT} if (K < 9) C[M * N] = 0;"), ("__syncthreads();  // nobody", "//"))
    done = ladder("sanitize", path, "-DTILE=8", "--size", "9x7x20,5x3x8", "--backend", worker.target.backend, "--json")
    (result,) = json.loads(done.stdout)["results"]
    assert (done.returncode, result["status"]) == (1, "fail")
    for name, words in (("bounds", "C[M * N]"), ("races", "_tile[")):
        found = next(found for found in result["diagnostics"] if found["id"] == name)
        assert found["file"] == path.name and words in path.read_text().splitlines()[found["line"] - 1]


def test_an_index_past_an_array_of_registers_is_found(emulator, kernel_file):
    path = kernel_file("register_blocked", ("float sums[TM] = {};", "float sums[TM] = {}; sums[TM + (K < 0)] = 0;"))
    (result,) = sanitize(emulator, [kernel_from_file(path)], [Problem(5, 5, 5)], RunSettings())
    assert "uses index 16 of an array" in result.reason


HANDOVER = """
#include <ptx/async_copy.cuh>
#include <ptx/bulk_copy.cuh>
__global__ void copy(const float* A, const float* B, float* C, int M, int N, int K) {
    extern __shared__ __align__(16) float tile[];
    const uint32_t data = __cvta_generic_to_shared(tile), full = data + 256, empty = full + 8;
    const int x = threadIdx.x;
    if (x == 0) barrier_init(full, 1), barrier_init(empty, 32);
    __syncthreads();
    float sum = 0;
    for (int step = 0; step < 2; step++) {
        BODY
    }
    if (x < 32) C[x] = sum;
}
"""
BULK = """
    if (x == 32 && step) barrier_wait(empty, 0);
    if (x == 32) barrier_expect(full, 128), bulk_copy(data, B + 32 * step, 128, full);
    if (x < 32) { barrier_wait(full, step); sum += A[step] * tile[x]; barrier_arrive(empty); }
"""
ASYNC = """
    if (x >= 32) copy_async<4>(data + 4 * (x - 32), B + 32 * step + x - 32);
    commit_copies(); wait_for_copies<0>(); __syncthreads();
    if (x < 32) sum += A[step] * tile[x];
    __syncthreads(); // used
"""


@pytest.mark.parametrize(
    ("body", "clean"),
    [
        (BULK, True),
        (
            BULK.replace(
                "sum += A[step] * tile[x]; barrier_arrive(empty);", "barrier_arrive(empty); sum += A[step] * tile[x];"
            ),
            False,
        ),
        (ASYNC, True),
        (ASYNC.replace("__syncthreads(); // used", ""), False),
        (ASYNC.replace("wait_for_copies<0>();", ""), False),
    ],
    ids=["mbarriers order", "released too early", "cp.async", "refilled too early", "never waited for"],
)
def test_asynchronous_copies_are_ordered_only_by_their_waits(emulator, launched, tmp_path, body, clean):
    (tmp_path / "copy.cu").write_text(HANDOVER.replace("BODY", body))
    kernel = launched(tmp_path / "copy.cu", block="64", grid="1", shared="512")
    (result,) = sanitize(emulator, [kernel], [Problem(1, 32, 2)], RunSettings())
    assert [found.id for found in result.diagnostics] == ([] if clean else ["races"]), result.reason
    assert (result.status == "pass") == clean


@pytest.mark.gpu
def test_compute_sanitizer_and_the_emulator_agree_on_the_faulty_kernels(textbook):
    def both(fault):
        kernel, tool = textbook(*MEMORY[fault][2], name=f"{fault}.cu"), MEMORY[fault][3]
        probes = Probes("gemm", (16, 16), sizes=(Problem(35, 79, 19),)).watched()[:1]
        watches = [
            on_gpu(tool, with_lines(Target("cuda")), [(kernel, probes)], RunSettings(), Event()),
            in_emulator(Target().options, kernel, probes, RunSettings(), False, Event()),
        ]
        assert all(watch.findings for watch in watches), f"{fault}: {watches}"  # shows each tool's error
        seen = {f.breaks for f, _ in watches[0].findings}
        assert seen & MEMORY[fault][0], f"{fault}: {watches[0]}"
        return [
            {(f.breaks, f.place.path.name) for f, _ in watch.findings if f.breaks in MEMORY[fault][0]}
            for watch in watches
        ]

    faults = [fault for fault in MEMORY if MEMORY[fault][3]]
    with ThreadPoolExecutor(10) as pool:
        found = dict(zip(faults, pool.map(both, faults), strict=True))
    assert found == {fault: [{(min(MEMORY[fault][0]), f"{fault}.cu")}] * 2 for fault in faults}
