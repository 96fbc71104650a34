"""The matrices of one run, on the host: drawn at random, or read from the user's file."""

import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness.errors import BadInput
from harness.model.problem import Layout, Operation, Problem
from harness.system.threads import chunks, in_parallel
from harness.verify.distributions import Distribution, Draw, uniform
from harness.verify.heap import expect_arrays

# A NaN that no arithmetic produces. It fills whatever a kernel must not read, or must not leave as it is.
# Two of them make a float64 NaN.
POISON = 0x7FFDA5A5


@dataclass(frozen=True)
class Inputs:
    problem: Problem
    storage: Mapping[str, np.ndarray]  # flat, gaps included. A matrix that is absent is all POISON

    @classmethod
    def of(cls, problem: Problem, a: np.ndarray, b: np.ndarray, c: np.ndarray | None = None) -> "Inputs":
        storage = {}
        for name, matrix in zip("ABC", (a, b, c if problem.beta else None), strict=True):
            if matrix is not None:
                storage[name] = _storage_for(problem.layouts[name], problem.dtype)
                problem.layouts[name].view(storage[name])[:] = matrix
        return cls(problem, storage)

    def matrix(self, name: str) -> np.ndarray:
        return self.problem.layouts[name].view(self.storage[name])

    def without(self, *names: str) -> "Inputs":
        return replace(self, storage={name: array for name, array in self.storage.items() if name not in names})


def _storage_for(layout: Layout, dtype: str = "float32") -> np.ndarray:
    storage = np.empty(layout.span, dtype)
    if layout.span > layout.rows * layout.cols:
        storage.view(np.uint32).fill(POISON)
    return storage


def _draw(layout: Layout, draw: Draw, seed: tuple[int, ...], either_order: bool) -> np.ndarray:
    """Each chunk has its own generator, so the values do not depend on the number of threads."""
    if either_order and layout.col_stride > layout.row_stride:
        layout = layout.transposed()
    storage = _storage_for(layout)
    matrix = layout.view(storage)

    def fill(rows: slice) -> None:
        matrix[rows] = draw(np.random.default_rng((*seed, rows.start)), (len(matrix[rows]), layout.cols))

    in_parallel(fill, chunks(layout.rows, 2 * max(1, 2**18 // max(layout.cols, 1))))  # from even rows
    return storage


def random_inputs(problem: Problem, data: Distribution, seed: int, c: Draw = uniform) -> Inputs:
    draws = {"A": data.a, "B": data.b, **({"C": c} if problem.beta else {})}
    layouts = problem.layouts
    expect_arrays(sum(4 * layout.span for layout in layouts.values()))
    storage = {name: _draw(layouts[name], draws[name], (seed, ord(name)), data.either_order) for name in draws}
    return Inputs(problem, storage)


def read_arrays(path: Path, op: Operation, dtype: str = "float32") -> dict[str, np.ndarray]:
    """`a`, `b` and perhaps `c` from an .npz file, as matrices of that type which fit together."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            found = list(archive.files)
            arrays = {name.lower(): archive[name] for name in found if name.lower() in ("a", "b", "c")}
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror or error}") from None
    except MemoryError:
        raise BadInput(f"the arrays in {path} are too large for this machine's memory") from None
    except (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise BadInput(f"{path} is not an .npz file of numbers, as np.savez(path, a=a, b=b) writes: {error}") from None
    if not {"a", "b"} <= set(arrays):
        raise BadInput(f"{path} must hold arrays named a and b; it has {', '.join(found) or 'none'}")
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray) or array.dtype.newbyteorder("=") != dtype:
            kind = getattr(array, "dtype", "no array")
            raise BadInput(f"{name} in {path} is {kind}; save it as {dtype}, with .astype(np.{dtype})")
        if op == "gemv" and name != "a" and array.ndim == 1:
            arrays[name] = array = array[:, None]
        if array.ndim != 2:
            raise BadInput(f"{name} in {path} has {array.ndim} dimensions, not 2")
    (m, k), (inner, n) = arrays["a"].shape, arrays["b"].shape
    if k != inner or (op == "gemv" and n != 1):
        raise BadInput(f"in {path}, a is {m}x{k} and b is {inner}x{n}: they make no {op.upper()}")
    if "c" in arrays and arrays["c"].shape != (m, n):
        raise BadInput(f"in {path}, c is {'x'.join(map(str, arrays['c'].shape))}, but a times b is {m}x{n}")
    return arrays


def problem_in_file(path: Path, op: Operation, alpha: float, beta: float, dtype: str = "float32") -> Problem:
    arrays = read_arrays(path, op, dtype)
    if beta != 0 and "c" not in arrays:
        raise BadInput(f"beta is {beta}, but {path} holds no c")
    (m, k), n = arrays["a"].shape, arrays["b"].shape[1]
    return Problem(m, n, k, alpha, beta, op=op, dtype=dtype)


def file_inputs(problem: Problem, path: Path) -> Inputs:
    return Inputs.of(problem, **read_arrays(path, problem.op, problem.dtype))
