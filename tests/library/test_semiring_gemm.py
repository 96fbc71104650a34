import runpy
import sys

import numpy as np
import pytest

import harness
from harness.system.paths import CU

pytest_plugins = ["tests.pocl"]

SQUARE = np.ones((2, 2), np.float32)


def test_the_example_agrees_with_scipy(worker, monkeypatch, capsys):
    pytest.importorskip("scipy")
    monkeypatch.setattr(sys, "argv", ["shortest_paths.py", worker.target.backend])
    runpy.run_path(str(CU.parent / "documents" / "examples" / "shortest_paths.py"))
    assert "SciPy agrees" in capsys.readouterr().out


def test_integers_keep_their_infinity(opencl):
    far = np.iinfo(np.int32).max
    steps = np.array([[0, far, far], [-2, 0, far], [far, 5, 0]], np.int32).T  # not contiguous
    got = harness.semiring_gemm(steps, steps, "min-plus", backend="opencl", device=opencl.target.device)
    assert got.tolist() == [[0, -2, 3], [far, 0, 5], [far, far, 0]]


@pytest.mark.parametrize(
    ("a", "b", "more", "words"),
    [
        ([[1]], SQUARE, {}, "NumPy array"),
        (SQUARE, SQUARE.astype(float), {}, "one type"),
        (SQUARE.astype(np.int64), SQUARE.astype(np.int64), {}, "there are float32"),
        (SQUARE, SQUARE[:1], {}, "inner sizes"),
        (SQUARE * np.nan, SQUARE, {}, "NaN"),
        (SQUARE, SQUARE, {"kernel": "naive"}, "there are k0"),
    ],
)
def test_bad_input_is_refused(a, b, more, words):
    with pytest.raises(harness.BadInput, match=words):
        harness.semiring_gemm(a, b, "min-plus", backend="emulator", **more)
