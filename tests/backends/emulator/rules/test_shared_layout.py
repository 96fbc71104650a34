"""Each `__shared__` array has the alignment that ptxas gives it."""

import subprocess

import numpy as np
import pytest

from harness.backends.emulator.ptx.shared_layout import offsets_on_card, plain_name
from harness.checks.sanitize import sanitize
from harness.model.problem import Problem
from harness.model.settings import RunSettings
from harness.toolchain.nvcc import find_nvcc
from harness.toolchain.ptx import parse_module

# Each offset is stored with a mark and a number, so that it can be found among the machine code's constants.
NAMES = ["called", "last", "bytes", "aligned", "word", "own_global", "common", "dynamic"]
VARIABLES = """
#define SHOW(number, name) out[number] = unsigned(__cvta_generic_to_shared(&name)) + 0x77000000 + (number << 16)
extern __shared__ float dynamic[];
__shared__ char own_global[3];
__shared__ double common[3];
__device__ __noinline__ void callee(unsigned* out) { __shared__ short called[5]; SHOW(0, called); }
extern "C" __global__ void kernel(unsigned* out) {
    __shared__ int word;
    __shared__ char bytes[5];
    __shared__ __align__(16) float aligned[7];
    __shared__ float last[9];
    SHOW(1, last), SHOW(2, bytes), SHOW(3, aligned), SHOW(4, word), SHOW(5, own_global), SHOW(6, common);
    SHOW(7, dynamic), callee(out);
}
extern "C" __global__ void other(unsigned* out) { SHOW(99, common); }
"""


def test_the_offsets_are_those_in_the_machine_code(tmp_path):
    (tmp_path / "layout.cu").write_text(VARIABLES)
    subprocess.run([find_nvcc().program, "-arch=sm_80", "--cubin", "--keep", "layout.cu"], cwd=tmp_path, check=True)
    cubin = (tmp_path / "layout.cubin").read_bytes()
    words = np.frombuffer(cubin, np.uint32, len(cubin) // 4).tolist()
    true = {name: word & 0xFFFF for number, name in enumerate(NAMES) for word in words if word >> 16 == 0x7700 + number}
    ours = offsets_on_card(parse_module((tmp_path / "layout.ptx").read_text()), "kernel")
    assert {plain_name(variable.name): offset for variable, offset in ours.items()} == true


AFTER_A_FLAG = """
__global__ void product(const float* A, const float* B, float* C, int M, int N, int K) {
    __shared__ int count;
    __shared__ ALIGNMENT float terms[8];
    if (threadIdx.x == 0) count = K;
    terms[threadIdx.x] = A[threadIdx.x] * B[threadIdx.x];
    __syncthreads();
    const float4 quad = *reinterpret_cast<float4*>(terms + threadIdx.x / 4 * 4);
    if (threadIdx.x + 1 == count) C[0] = quad.x + quad.y + quad.z + quad.w;
}
"""


@pytest.mark.parametrize(("alignment", "found"), [("", [("alignment", 8)]), ("__align__(16)", [])])
def test_an_array_after_a_flag_needs_its_own_alignment(emulator, launched, tmp_path, alignment, found):
    (tmp_path / "flag.cu").write_text(AFTER_A_FLAG.replace("ALIGNMENT", alignment))
    kernel = launched(tmp_path / "flag.cu", block="4", grid="1")
    (result,) = sanitize(emulator, [kernel], [Problem(1, 1, 4)], RunSettings())
    assert [(each.id, each.line) for each in result.diagnostics] == found
    assert (result.status == "pass") == (not found)
