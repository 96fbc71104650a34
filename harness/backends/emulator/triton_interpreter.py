"""Runs a function that launches Triton kernels, in Triton's own interpreter, on tensors in the host's memory."""

import functools
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from harness.backends import functions
from harness.errors import CompileError, Crash, Unavailable
from harness.kernels.function import Function, FunctionCall
from harness.toolchain.nvcc import EMULATED_ARCH

_TF32_BITS = 0xFFFFE000
_NEEDS_GPU = "a Python function that launches no Triton kernel needs an NVIDIA GPU"


class _Driver:
    """Answers as an H100's driver would. All configurations take the same time, so the autotuner picks the first."""

    def get_current_target(self) -> Any:
        from triton.backends.compiler import GPUTarget

        return GPUTarget("cuda", EMULATED_ARCH, 32)

    def get_active_torch_device(self) -> Any:
        return sys.modules["torch"].device("cpu")

    def get_benchmarker(self) -> Callable[..., list[float]]:
        return lambda *_, **__: [0.0, 0.0, 0.0]


def _as_if_on_a_gpu() -> Any:
    """Makes a PyTorch mode in which every tensor claims to be on a GPU, and one that is sent there stays here."""
    import torch

    def here(value: Any) -> Any:
        is_gpu = isinstance(value, str | torch.device) and re.fullmatch(r"cuda(:\d+)?", str(value))
        return "cpu" if is_gpu else value

    class Mode(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:
            if getattr(function, "__self__", None) is torch.Tensor.is_cuda:
                return True
            if function is torch.Tensor.cuda:
                return given[0]
            return function(*map(here, given), **{name: here(value) for name, value in (named or {}).items()})

    return Mode()


class _Interpreter:
    """Patches Triton's interpreter, which always multiplies in full FP32 and mistakes a bfloat16 for an integer."""

    def __init__(self) -> None:
        os.environ["TRITON_INTERPRET"] = "1"
        import triton
        from triton.runtime import interpreter

        triton.runtime.driver.set_active(_Driver())
        self.running: Function | None = None
        self.launchers: set[Function | None] = set()  # those that have launched a kernel
        builder = interpreter.InterpreterBuilder
        create_dot, binary_op, set_grid_dim = builder.create_dot, builder.binary_op, builder.set_grid_dim

        def checked(operand: Any) -> Any:
            if operand.dtype.scalar.is_bf16():
                raise Unavailable("Triton's interpreter cannot compute in bfloat16; it needs a GPU")
            return operand

        def factor(operand: Any, precision: Any) -> Any:
            if precision.name != "TF32" or operand.data.dtype != np.float32:
                return checked(operand)
            truncated = (operand.data.view(np.uint32) & np.uint32(_TF32_BITS)).view(np.float32)
            return interpreter.TensorHandle(truncated, operand.dtype)

        def dot(own: Any, a: Any, b: Any, sums: Any, precision: Any, *more: Any) -> Any:
            return create_dot(own, factor(a, precision), factor(b, precision), sums, precision, *more)

        def launch(own: Any, *grid: int) -> None:
            self.launchers.add(self.running)
            set_grid_dim(own, *grid)

        builder.create_dot, builder.set_grid_dim = dot, launch
        builder.binary_op = lambda own, a, *more: binary_op(own, checked(a), *more)


_interpreter = functools.cache(_Interpreter)


def load(function: Function) -> Callable[..., Any]:
    if not all(map(importlib.util.find_spec, ("torch", "triton"))):
        raise Unavailable("a Python function needs an NVIDIA GPU; or, if it is Triton's, the packages torch and triton")
    _interpreter()
    with _as_if_on_a_gpu():
        try:
            return functions.load(function)[0]
        except CompileError as error:  # it may ask for the GPU
            raise Unavailable(f"without an NVIDIA GPU, it {error}") from None


def call(step: FunctionCall, matrices: Sequence[np.ndarray]) -> None:
    import torch

    function, interpreter = load(step.function), _interpreter()
    from triton.runtime.errors import InterpreterError

    interpreter.running = step.function
    try:
        with _as_if_on_a_gpu(), np.errstate(all="ignore"):
            functions.apply(function, [torch.from_numpy(each) for each in matrices], step.problem)
    except InterpreterError as error:
        raise Unavailable(f"in Triton's interpreter: {functions.described(error, step.function.path)}") from None
    except (Exception, SystemExit) as error:
        words = functions.described(error, step.function.path)
        if step.function not in interpreter.launchers:  # it may have asked for the GPU
            raise Unavailable(f"without an NVIDIA GPU: {words}") from None
        raise Crash(f"crashed: {words}") from None
    if step.function not in interpreter.launchers and step.problem.multiply_adds and step.problem.alpha:
        raise Unavailable(_NEEDS_GPU)  # what PyTorch computes on a CPU says nothing of what it computes there
