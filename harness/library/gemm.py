"""`harness.gemm` and `harness.gemv`: a rung, run on the caller's arrays in the caller's process."""

import numbers
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from harness.errors import BadInput
from harness.library.arrays import Family, family_of
from harness.library.product import Product, rung_named
from harness.library.shortcut import through_shortcut
from harness.library.view import View
from harness.model.problem import LARGEST_FLOAT32

Array = TypeVar("Array")


def gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 0.0,
    kernel: str = "auto",
    bias: Array | None = None,
) -> Array:
    """Computes c = alpha * a @ b + beta * c + bias, and returns c, or a new array of a's type if c is None.

    The arrays are all float32, float16 or bfloat16, and all from PyTorch, CuPy, PyCUDA or NumPy, with any strides.
    Dimensions before the last two are a batch, and broadcast. `bias` is a vector that is added to every row. Arrays
    on a GPU are used in place, on the current stream, and the call does not wait. `kernel` is a GEMM rung's name.

    Raises BadInput, before c is touched, for a wrong dtype, shape or device, or a c that overlaps an input.
    """
    is_auto = isinstance(kernel, str) and kernel == "auto"
    if is_auto and (result := through_shortcut(a, b, c, bias, alpha, beta)) is not None:
        return result
    return _untraced()("abc", a, b, c, bias, alpha, beta, kernel)


def gemv(
    a: Array, x: Array, y: Array | None = None, *, alpha: float = 1.0, beta: float = 0.0, kernel: str = "auto"
) -> Array:
    """Computes y = alpha * a @ x + beta * y for vectors x and y, and returns y. In all else it is like `gemm`."""
    return _untraced()("axy", a, x, y, None, alpha, beta, kernel)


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
        rank = len(view.shape)
        if rank != (1 if name == "x" else 2) and not (names == "abc" and rank > 2):
            hint = "; harness.gemv takes a vector" if name == "b" and rank == 1 else ""
            kind = "vector" if name == "x" else "matrix"
            raise BadInput(f"{name} has the shape {view.shape}, and must be a {kind}{hint}")
    if a.shape[-1] != b.shape[-2:][0]:
        raise BadInput(f"a has the shape {a.shape} and {names[1]} has {b.shape}: their inner sizes differ")
    leading = a.shape[:-2]
    if leading != b.shape[:-2]:
        try:
            leading = np.broadcast_shapes(leading, b.shape[:-2])
        except ValueError:
            shapes = f"a has the shape {a.shape} and b has {b.shape}"
            raise BadInput(f"{shapes}: their leading dimensions do not broadcast") from None
    return (*leading, a.shape[-2], *b.shape[-2:][1:])


def _require_fit(name: str, c: View, shape: tuple[int, ...], inputs: dict[str, View]) -> None:
    """Refuse a caller's output that has the wrong shape, repeats elements or overlaps an input."""
    if c.shape != shape:
        raise BadInput(f"{name} has the shape {c.shape}, and the product has {shape}")
    if c.repeats_elements:
        raise BadInput(f"several elements of {name} share an address, as in a broadcast: pass a copy")
    for other, view in inputs.items():
        if c.overlaps(view):
            raise BadInput(f"{name} overlaps {other}, which would change while it is read: pass a copy of {other}")


def _views(family: Family, arrays: dict[str, Any], output: str) -> dict[str, View]:
    """View the arrays that were given, and refuse any that differ in kind, device or type."""
    views: dict[str, View] = {}
    for name, array in arrays.items():
        if array is None and name in (output, "bias"):
            continue
        if type(array) is not type(arrays["a"]) and family_of(array) is not family:
            first, other = _type_name(arrays["a"]), _type_name(array)
            raise BadInput(f"a is a {first} and {name} a {other}: all must be of one kind")
        view = views[name] = family.view(name, array, written=name == output)
        if view.device != views["a"].device:
            raise BadInput(f"a is on GPU {views['a'].device} and {name} on GPU {view.device}: all must be on one")
        if view.dtype != views["a"].dtype:
            raise BadInput(f"a is {views['a'].dtype} and {name} is {view.dtype}: all must be of one type")
    return views


def _multiply(names: str, a: Any, b: Any, c: Any, bias: Any, alpha: float, beta: float, kernel: str) -> Any:
    alpha, beta, output = _scalar("alpha", alpha), _scalar("beta", beta), names[2]
    if c is None and beta != 0:
        raise BadInput(f"beta is {beta:g}, so {output} must be given")
    if not isinstance(kernel, str):
        raise BadInput(f"kernel must be a rung's name, not a {_type_name(kernel)}")
    if (rung := rung_named(kernel)).op == "gemv" and names == "abc":
        raise BadInput(f"{kernel} multiplies by a vector: call harness.gemv")
    if (family := family_of(a)) is None:
        raise BadInput(f"a is a {_type_name(a)}, and must be an array of NumPy, PyTorch, CuPy or PyCUDA")

    inputs = _views(family, {"a": a, names[1]: b, output: c, "bias": bias}, output)
    if inputs["a"].dtype not in rung.dtypes:
        raise BadInput(f"a is {inputs['a'].dtype}, and {kernel} takes {' or '.join(rung.dtypes)}")
    shape = _result_shape(names, inputs["a"], inputs[names[1]])
    if bias is not None and inputs["bias"].shape != shape[-1:]:
        raise BadInput(
            f"bias has the shape {inputs['bias'].shape}, and must be a vector of {shape[-1]}, one for each column"
        )
    if c is None:
        c = family.empty(a, shape)
        of_c = family.view(output, c, written=True)
    else:
        of_c = inputs.pop(output)
        _require_fit(output, of_c, shape, inputs)

    views = list(inputs.values())
    views.insert(2, of_c)
    family.multiply(Product.on(kernel, alpha, beta, views), (a, b, c) if bias is None else (a, b, c, bias), views)
    return c


_hidden_from_dynamo: list[Callable[..., Any]] = []


def _untraced() -> Callable[..., Any]:
    """Hide the call from torch.compile, which would trace the plans and turn their NumPy scalars into arrays."""
    if not _hidden_from_dynamo and "torch._dynamo" in sys.modules:
        _hidden_from_dynamo.append(sys.modules["torch"].compiler.disable(_multiply))
    return _hidden_from_dynamo[0] if _hidden_from_dynamo else _multiply
