import pytest

import harness
from harness.kernels.catalog import resolve
from harness.kernels.pickled import as_file

LAUNCH = {"block": (16, 16), "tile": "TILE,TILE", "row_axis": "x", "backend": "emulator"}


def test_check_is_true_only_for_a_kernel_that_passes(textbook):
    path = textbook(("beta == 0 ?", "false ?")).path
    wrong = harness.check(path, only=["squares", "beta-zero"], **LAUNCH)
    assert not wrong
    assert (wrong.properties["squares"], wrong.properties["beta-zero"]) == ("pass", "fail")
    assert "FAIL beta-zero" in repr(wrong)
    right = harness.bench(path, size=[8, (3, 4, 5)], beta=1.0, **LAUNCH)
    assert right and [(result.m, result.k) for result in right.results] == [(8, 8), (3, 5)]


def test_no_verdict_and_bad_input_raise():
    with pytest.raises(harness.Unavailable, match="needs an NVIDIA GPU"):
        harness.check(lambda a, b, c, alpha, beta: None, backend="emulator")
    with pytest.raises(harness.BadInput, match="no option named blocks"):
        harness.check("naive", blocks=16)


def test_a_closure_travels_as_a_file():
    (kernel,) = resolve([as_file(lambda: LAUNCH["block"])])
    names = {}
    exec(kernel.path.read_text(), names)
    assert names[kernel.planner.name]() == (16, 16)


@pytest.mark.gpu
def test_a_function_object_is_a_kernel():
    cupy = pytest.importorskip("cupy")
    report = harness.bench(lambda a, b, c, alpha, beta: cupy.matmul(a, b, out=c), size=64)
    assert report and report.results[0].median_ms
