import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.backends.overlap import covered
from harness.frontends.dispatch import resolve
from harness.kernels.catalog import kernel_from_file
from harness.model.problem import Problem
from harness.model.settings import RunSettings
from harness.run.jobs import benchmark
from harness.run.streamed import row_slices

PUT = "c.put(row, col, sum);"


@given(st.integers(0, 5000), st.integers(1, 64))
def test_slices_hold_every_row_once(m, streams):
    slices = row_slices(m, streams)
    assert [row for part in slices for row in range(m)[part]] == list(range(m))
    assert len(slices) <= streams


def test_time_in_a_stage_counts_overlaps_once():
    assert covered([(5, 6), (0, 2), (1, 3), (1.5, 2)]) == 4


@pytest.mark.parametrize("streams", [1, 3, 8])
@pytest.mark.parametrize("m", [0, 1, 7, 131])
def test_streams_take_any_m(worker, m, streams):
    result = benchmark(
        worker, *resolve(["warp_tiled_padded"]), Problem(m, 33, 20, 0.7, 1.3), RunSettings(streams=streams)
    )
    assert (result.status, result.streams) == ("pass", streams)


@pytest.mark.parametrize(
    "problem", [Problem(9, 0, 4), Problem(9, 4, 0, 1, 1.3), Problem(9, 5, 4, trans_b=True)], ids=str
)
def test_empty_and_transposed_operands(worker, problem):
    assert benchmark(worker, *resolve(["coalesced"]), problem, RunSettings(streams=2)).status == "pass"


@pytest.mark.parametrize(
    ("new", "words"),
    [
        ("", "never written"),
        (PUT + " C[M * N] = 0;", "past the end of C"),
        (PUT + " if (row == M - 1 && col == N - 1) const_cast<float*>(A)[0] = 2;", "its input A"),
    ],
)
def test_a_wrong_kernel_fails(worker, kernel_file, new, words):
    kernel = kernel_from_file(kernel_file("coalesced", (PUT, new)))
    result = benchmark(worker, kernel, Problem(35, 79, 19), RunSettings(streams=2))
    assert (result.status, result.median_ms) == ("fail", None)
    assert words in result.reason
