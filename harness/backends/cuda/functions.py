"""Calls a user's Python function on our buffers and our stream, as PyTorch tensors or CuPy arrays."""

import contextlib
import functools
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.errors import CompileError, Crash, Unavailable
from harness.kernels.function import Function, FunctionCall
from harness.model.problem import Layout


@dataclass(frozen=True)
class DeviceArray:
    """What any GPU library can read: the CUDA array interface."""

    address: int
    layout: Layout
    stream: int | None  # that a reader must wait for

    @property
    def shape(self) -> tuple[int, int]:
        return self.layout.rows, self.layout.cols

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = (self.address if self.layout.span else 0, False)
        return {"version": 3, "shape": self.shape, "typestr": "<f4", "data": data, "stream": self.stream}


def _described(error: BaseException, path: Path) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename) == path]
    line = lines[-1] if lines else getattr(error, "lineno", None)
    return f"{path}{f':{line}' if line else ''}: {type(error).__name__}: {' '.join(str(error).split())[:400]}"


def _library(function: Callable[..., Any], names: Mapping[str, Any]) -> str | None:
    """The one that annotates the first parameter; else PyTorch if the file uses it; else CuPy; else what is loaded."""
    hint = ""
    with contextlib.suppress(TypeError, ValueError, StopIteration):
        hint = str(next(iter(inspect.signature(function).parameters.values())).annotation)
    origins = (
        value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
        for value in [*names.values(), *getattr(function, "__globals__", {}).values()]
    )
    used = {str(origin).partition(".")[0].replace("triton", "torch") for origin in origins}
    return next((name for where in (hint, used, sys.modules) for name in ("torch", "cupy") if name in where), None)


@functools.cache
def load(function: Function) -> tuple[Callable[..., Any], str | None]:
    """The function, and the library whose arrays it takes."""
    sys.path.append(str(function.path.parent))
    try:
        spec = importlib.util.spec_from_file_location(f"ladder_user_{len(sys.modules)}", function.path)
        assert spec is not None and spec.loader is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        exec(compile(function.path.read_bytes(), function.path, "exec"), names := vars(module))  # never a stale .pyc
        return names[function.name], _library(names[function.name], names)
    except ModuleNotFoundError as error:
        raise Unavailable(f"{function.path.name} needs the package {error.name}, which is not installed") from None
    except (Exception, SystemExit) as error:
        raise CompileError(f"does not load: {_described(error, function.path)}") from None


def call(device: int, step: FunctionCall, addresses: Mapping[str, int], stream: int) -> None:
    """The function writes into c, or returns an array, which is then copied there."""
    function, library = load(step.function)
    problem = step.problem
    foreign = None if library else stream  # a library that we know is put on our stream, and need not wait
    arrays: list[Any] = [
        DeviceArray(address, layout, foreign)
        for address, layout in zip(step.addresses(addresses), problem.layouts.values(), strict=True)
    ]
    try:
        with contextlib.ExitStack() as scope:
            if library:
                module = importlib.import_module(library)
            if library == "torch":
                scope.enter_context(module.cuda.device(device))
                scope.enter_context(module.cuda.stream(module.cuda.ExternalStream(stream, device)))
                place = f"cuda:{device}"
                arrays = [
                    module.as_tensor(x, device=place) if x.layout.span else module.empty(x.shape, device=place)
                    for x in arrays
                ]
            elif library == "cupy":
                scope.enter_context(module.cuda.Device(device))
                scope.enter_context(module.cuda.ExternalStream(stream))
                arrays = [module.asarray(x) if x.layout.span else module.empty(x.shape, "f") for x in arrays]
            returned, c = function(*arrays, problem.alpha, problem.beta), arrays[2]
            if returned is not c and isinstance(returned, type(c)):
                if returned.shape != c.shape:
                    raise ValueError(f"it returned an array of shape {tuple(returned.shape)}; c is {tuple(c.shape)}")
                c[...] = returned
    except (Exception, SystemExit) as error:
        raise Crash(f"crashed: {_described(error, step.function.path)}") from None
