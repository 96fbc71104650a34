"""`harness.gemm` and `harness.gemv`: a rung, run on the caller's arrays in the caller's process."""

import numbers
from typing import Any, TypeVar

from harness.errors import BadInput
from harness.library.arrays import family_of
from harness.library.product import Product, rung_named
from harness.library.view import View, repeats_elements
from harness.model.problem import LARGEST_FLOAT32

Array = TypeVar("Array")


def gemm(
    a: Array, b: Array, c: Array | None = None, *, alpha: float = 1.0, beta: float = 0.0, kernel: str = "auto"
) -> Array:
    """Computes c = alpha * a @ b + beta * c, and returns c, or a new array of a's type if c is None.

    The matrices are float32, all from PyTorch, CuPy, PyCUDA or NumPy, with any strides. Those on a GPU are used in
    place, on the current stream, and the call does not wait. `kernel` is a GEMM rung's name.

    Raises BadInput, before c is touched, for a wrong dtype, shape or device, or a c that overlaps a or b.
    """
    return _multiply("abc", a, b, c, alpha, beta, kernel)


def gemv(
    a: Array, x: Array, y: Array | None = None, *, alpha: float = 1.0, beta: float = 0.0, kernel: str = "auto"
) -> Array:
    """Computes y = alpha * a @ x + beta * y for vectors x and y, and returns y. In all else it is like `gemm`."""
    return _multiply("axy", a, x, y, alpha, beta, kernel)


def _scalar(name: str, value: object) -> float:
    if not isinstance(value, float | numbers.Real):  # reading a tensor's value would wait for the GPU
        raise BadInput(f"{name} must be a real number, not a {_type_name(value)}")
    if not -LARGEST_FLOAT32 <= (number := value if isinstance(value, int) else float(value)) <= LARGEST_FLOAT32:
        raise BadInput(f"{name} must be a finite float32, not {value}")
    return float(number)


def _type_name(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")


def _result_shape(names: str, a: View, b: View) -> tuple[int, ...]:
    for name, view in ((names[0], a), (names[1], b)):
        if len(view.shape) != (1 if name == "x" else 2):
            hint = "; harness.gemv takes a vector" if name == "b" and len(view.shape) == 1 else ""
            raise BadInput(
                f"{name} has the shape {view.shape}, and must be a {'vector' if name == 'x' else 'matrix'}{hint}"
            )
    if a.shape[1] != b.shape[0]:
        raise BadInput(f"a has the shape {a.shape} and {names[1]} has {b.shape}: their inner sizes differ")
    return (a.shape[0], *b.shape[1:])


def _require_fit(names: str, a: View, b: View, c: View, shape: tuple[int, ...]) -> None:
    """Of an output that the caller gave."""
    if c.shape != shape:
        raise BadInput(f"{names[2]} has the shape {c.shape}, and the product has {shape}")
    if repeats_elements(c.layout):
        raise BadInput(f"several elements of {names[2]} share an address, as in a broadcast: pass a copy")
    for name, view in ((names[0], a), (names[1], b)):
        if c.overlaps(view):
            raise BadInput(f"{names[2]} overlaps {name}, which would change while it is read: pass a copy of {name}")


def _multiply(names: str, a: Any, b: Any, c: Any, alpha: float, beta: float, kernel: str) -> Any:
    alpha, beta = _scalar("alpha", alpha), _scalar("beta", beta)
    if c is None and beta != 0:
        raise BadInput(f"beta is {beta:g}, so {names[2]} must be given")
    if not isinstance(kernel, str):
        raise BadInput(f"kernel must be a rung's name, not a {_type_name(kernel)}")
    if rung_named(kernel).op == "gemv" and names == "abc":
        raise BadInput(f"{kernel} multiplies by a vector: call harness.gemv")
    if (family := family_of(a)) is None:
        raise BadInput(f"a is a {_type_name(a)}, and must be an array of NumPy, PyTorch, CuPy or PyCUDA")

    views: list[View] = []
    for name, array in zip(names, (a, b) if c is None else (a, b, c), strict=False):
        if family_of(array) is not family:
            raise BadInput(f"a is a {_type_name(a)} and {name} a {_type_name(array)}: all must be of one kind")
        views.append(family.view(name, array, written=name == names[2]))
        if views[-1].device != views[0].device:
            raise BadInput(f"a is on GPU {views[0].device} and {name} on GPU {views[-1].device}: all must be on one")
    shape = _result_shape(names, views[0], views[1])
    if c is None:
        c = family.empty(a, shape)
        views.append(family.view(names[2], c, written=True))
    else:
        _require_fit(names, views[0], views[1], views[2], shape)

    family.multiply(Product(kernel, alpha, beta, views[0].layout, views[1].layout, views[2].layout), (a, b, c), views)
    return c
