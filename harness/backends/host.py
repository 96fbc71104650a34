"""The CPU itself, for the rows that `--cpu` adds: a scalar loop, and NumPy."""

import ctypes
import functools
import os
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from harness.backends.host_memory import OnHost, matrices_of
from harness.backends.protocol import Buffers
from harness.errors import Unavailable
from harness.model.device import Device
from harness.model.plan import Entry, Plan
from harness.model.problem import Problem
from harness.model.source import Source
from harness.toolchain.cache import cached_file
from harness.toolchain.cxx import find_cxx

LARGEST_SCALAR_LOOP = 2**30


@functools.cache
def _scalar_loop() -> Any:
    cxx, source = find_cxx(), Path(__file__).with_name("cpu_loop.cpp")
    flags = ["-O2", "-fno-tree-vectorize", "-shared", "-fPIC"]
    key: tuple[str | bytes, ...] = (cxx.version, *flags, source.read_bytes())
    path = cached_file("host", "loop.so", lambda out: cxx.run([*flags, source, "-o", out]), *key)
    function = ctypes.CDLL(str(path)).cpu_loop
    function.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_float] * 2 + [ctypes.c_longlong] * 8
    return function


def _cpu_loop(problem: Problem, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    if problem.multiply_adds > LARGEST_SCALAR_LOOP:
        raise Unavailable("a scalar loop would take minutes on more than 1024x1024x1024")
    strides = (problem.a.row_stride, problem.a.col_stride, problem.b.row_stride, problem.b.col_stride)
    pointers, sizes = (a.ctypes.data, b.ctypes.data, c.ctypes.data), (problem.m, problem.n, problem.k)
    _scalar_loop()(*pointers, problem.alpha, problem.beta, *sizes, *strides, problem.c.row_stride)


def _numpy(problem: Problem, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    with np.errstate(all="ignore"):
        old = np.float32(problem.beta) * c if problem.beta else None
        if problem.alpha == 0:
            c[:] = 0
        else:
            np.matmul(a, b, out=c)
        if problem.alpha != 1:
            c *= np.float32(problem.alpha)
        if old is not None:
            c += old


_ROUTINES = {"cpu_loop": _cpu_loop, "numpy": _numpy}


class Host(OnHost):
    def __init__(self) -> None:
        self.device = Device(
            "host",
            f"the CPU ({os.cpu_count()} cores)",
            psutil.virtual_memory().available,
            shares_host_memory=True,
            slowest_rate=2e7,
            routines=tuple(_ROUTINES),
        )

    def load(self, source: Source, name: str) -> Entry:
        raise Unavailable("the CPU rows run no CUDA source, which a bias, an activation or a column-major C needs")

    def launch(self, plan: Plan, buffers: Buffers) -> None:
        for call in plan.calls:
            _ROUTINES[call.routine](call.problem, *matrices_of(call, buffers))
