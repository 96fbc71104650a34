"""Loads a user's Python function, and calls it on arrays."""

import contextlib
import functools
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.errors import CompileError, Unavailable
from harness.kernels.function import Function
from harness.model.problem import Problem


def described(error: BaseException, path: Path) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename) == path]
    line = lines[-1] if lines else getattr(error, "lineno", None)
    return f"{path}{f':{line}' if line else ''}: {type(error).__name__}: {' '.join(str(error).split())[:400]}"


def _library(function: Callable[..., Any], names: Mapping[str, Any]) -> str | None:
    """Pick the first parameter's library; else PyTorch or CuPy if the file uses it; else one that is loaded."""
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
    """Return the function, and the name of the library whose arrays it takes."""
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
        raise CompileError(f"does not load: {described(error, function.path)}") from None


def apply(function: Callable[..., Any], arrays: Sequence[Any], problem: Problem) -> None:
    """Call the function. It writes into c, or returns an array, which is then copied there."""
    returned, c = function(*arrays, problem.alpha, problem.beta), arrays[2]
    if returned is not c and isinstance(returned, type(c)):
        if returned.shape != c.shape:
            raise ValueError(f"it returned an array of shape {tuple(returned.shape)}; c is {tuple(c.shape)}")
        c[...] = returned
