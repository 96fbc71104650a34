import numpy as np
import pytest

from harness.errors import BadInput
from harness.model.problem import Problem
from harness.verify.npz import file_inputs, problem_in_file

A, B = np.arange(6, dtype=np.float32).reshape(2, 3), np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.mark.parametrize(
    "arrays",
    [{"a": A, "b": B}, {"A": A, "B": B, "note": np.array("x")}, {"a": np.asfortranarray(A), "b": B.astype(">f4")}],
)
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_arrays_arrive_as_they_were_saved(tmp_path, save, arrays):
    save(path := tmp_path / "x.npz", **arrays)
    problem = problem_in_file(path, "gemm", 1, 0)
    inputs = file_inputs(problem, path)
    assert problem == Problem(2, 4, 3)
    assert (inputs.matrix("A") == A).all() and (inputs.matrix("B") == B).all()


def test_a_gemv_takes_vectors(tmp_path):
    np.savez(path := tmp_path / "x.npz", a=A, b=B[:, 0], c=A[:, 0])
    assert problem_in_file(path, "gemv", 1, 2) == Problem(2, 1, 3, 1, 2, op="gemv")


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"arr_0": A, "arr_1": B}, "it has arr_0, arr_1"),
        ({"a": A.astype(float), "b": B}, "is float64"),
        ({"a": A, "b": A}, "make no GEMM"),
        ({"a": A[0], "b": B}, "1 dimensions"),
        ({"a": A, "b": B, "c": A}, "c is 2x3"),
        ({"a": A, "b": B}, "holds no c"),
        ({"a": np.array([{}]), "b": B}, "not an .npz file of numbers"),
    ],
)
def test_unusable_arrays_are_named(tmp_path, arrays, words):
    np.savez(path := tmp_path / "x.npz", **arrays)
    with pytest.raises(BadInput, match=words):
        problem_in_file(path, "gemm", 1, 1)


@pytest.mark.parametrize("length", [0, 10, 300])
def test_a_cut_file(tmp_path, length):
    np.savez(path := tmp_path / "x.npz", a=A, b=B)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(BadInput, match=r"not an \.npz file"):
        problem_in_file(path, "gemm", 1, 0)
