"""Small files with one fault each, in samples/cases/. Their labels are model-labelled."""

import re
from pathlib import Path

import pytest

from harness.checks.scope import scope_of
from harness.checks.verdict import check
from harness.model.problem import Problem
from harness.model.settings import RunSettings
from harness.output.check import check_text
from harness.run.jobs import benchmark

SAMPLES = Path(__file__).parent.parent / "samples"
SETTINGS = RunSettings(seed=1)
FLAGS = {"colmajor_edges": {"layout": "col,col,col"}, "wmma_stride": {"multiple_of": "16"}}

# The property that fails, and words of the verdict.
WRONG = {
    "grid_floor": ("launch", "grid_floor.cu:20: "),
    "grid_swapped": ("launch", "x and y are swapped"),
    "double_grid": ("launch", "does not cover C"),
    "sizes_swapped": ("rectangles", "M, N and K differ"),
    "wmma_stride": ("rectangles", "M, N and K differ"),
    "sample_widths": ("edges", "never written"),
    "colmajor_edges": ("bounds", "colmajor_edges.cu:7: "),
    "half_edges": ("edges", "is nan"),
    "ignores_ld": ("padded-rows", "it ignores lda"),
    "adds_to_c": ("beta-zero", "is nan"),
    "beta_one_drops_alpha": ("scalars", "alpha is ignored"),
    "persistent_no_reset": ("long", "many tiles"),
    "fixed_row_buffer": ("bounds", "index 4096"),
    "device_scratch": ("races", "a race: "),
    "fence_as_barrier": ("races", "no fence and signal"),
    "last_block_no_fence": ("races", "last_block_no_fence.cu:17: "),
}


def failed(result):
    return set(result.details.check.having("fail"))


def kernel_of(launched, name):
    return launched(SAMPLES / "cases" / f"{name}.cu", **FLAGS.get(name.removesuffix("_fixed"), {}))


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_file_fails_and_its_mended_twin_passes(emulator, launched, name):
    fault, words = WRONG[name]
    result = check(emulator, kernel_of(launched, name), SETTINGS, scope_of([], [fault]))
    assert fault in failed(result) and words in check_text([result], verbose=True), check_text([result])
    if (SAMPLES / "cases" / f"{name}_fixed.cu").exists():
        mended = check(emulator, kernel_of(launched, f"{name}_fixed"), SETTINGS, scope_of([], [fault]))
        assert mended.status == "pass", check_text([mended])


@pytest.mark.parametrize(
    ("name", "faults", "unchecked", "words"),
    [
        ("drifts_after_ten", {"repeat"}, {"edges", "scalars"}, "on call 11"),
        ("early_return", {"edges", "bounds"}, {"barriers", "uninitialised"}, "early_return.cu:10: "),
        ("dyn_shared_alias", {"squares"}, {"edges"}, "which it stored at dyn_shared_alias.cu:"),
        ("grid_y_limit", set(), {"stream"}, "M up to "),
    ],
)
def test_one_fault_is_one_verdict_and_what_it_hides_is_not_checked(emulator, launched, name, faults, unchecked, words):
    result = check(emulator, kernel_of(launched, name), SETTINGS)
    assert failed(result) == faults and unchecked <= set(result.details.check.having("not checked"))
    assert words in check_text([result], verbose=True)


@pytest.mark.parametrize("first_value", ["", " = {1}"])
@pytest.mark.parametrize("index", ["8 + k", "-1 - k"])
def test_a_write_outside_the_device_variables_fails_the_kernel_and_not_the_emulator(
    emulator, launched, tmp_path, first_value, index
):
    (tmp_path / "overrun.cu").write_text(f"""
        __device__ float scratch[8]{first_value};
        __global__ void sgemm(const float* A, const float* B, float* C, int N) {{
            float* volatile start = scratch;
            for (int k = 0; k < 2000; k++) start[{index}] = 3;
        }}""")
    kernel = launched(tmp_path / "overrun.cu", block="1", grid="1")
    result = benchmark(emulator, kernel, Problem(1, 1, 1), SETTINGS)
    assert "a write outside the kernel's __device__ variables" in result.reason


def test_a_counter_that_is_too_short_hangs_at_a_long_k(emulator, launched):
    result = check(emulator, kernel_of(launched, "short_counter"), RunSettings(timeout=2), scope_of([], ["edges,long"]))
    assert (failed(result), result.k > 2**16) == ({"finishes"}, True)


@pytest.mark.parametrize(
    ("name", "old", "new", "fault"),
    [
        ("mma", "", "", None),
        ("mma", 'asm volatile("cp.async.wait_all;" ::: "memory");', "", "squares"),
        ("mma", "__syncthreads();", "", "races"),
        ("wgmma", "", "", None),
        ("wgmma", "wait_for_phase(barrier, k0 / TILE % 2);", "", "races"),
        ("wgmma", 'asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");', "", "squares"),
        ("wgmma", "SWIZZLE_128B", "SWIZZLE_NONE", "squares"),
    ],
)
def test_tensor_core_kernels(emulator, launched, tmp_path, name, old, new, fault):
    (tmp_path / "mine.cu").write_text((SAMPLES / f"{name}.cu").read_text().replace(old, new))
    result = check(emulator, launched(tmp_path / "mine.cu"), SETTINGS, scope_of([], [fault] if fault else []))
    assert (result.status, failed(result)) == (("fail", {fault}) if fault else ("pass", set())), check_text([result])


def test_a_transposed_operand_in_bfloat16_is_not_taken_for_state_between_calls(emulator, launched, tmp_path):
    text = (SAMPLES / "textbook.cu").read_text().replace("cuda_fp16", "cuda_bf16").replace("float*", "__nv_bfloat16*")
    text = text.replace("A[row * K + k0 + tx]", "float(A[row * K + k0 + tx])")
    (tmp_path / "mine.cu").write_text(re.sub(r"B\[.*?col\]", "float(B[col * K + k0 + ty])", text))
    kernel = launched(tmp_path / "mine.cu", block="16,16", tile="16,16", row_axis="x", multiple_of="128")
    for seed in range(4):
        assert failed(check(emulator, kernel, RunSettings(seed=seed), scope_of([], ["repeat,squares"]))) == {"squares"}
