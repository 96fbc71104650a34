"""The emulator in the place of a CUDA context, for tensors on the CPU."""

import ctypes
import warnings
from ctypes import CFUNCTYPE, POINTER, c_int, c_int64, c_uint8, c_uint64, c_void_p
from typing import Any

import numpy as np
import torch

from harness.backends.emulator.backend import Emulator
from harness.model.launches import NativeLaunch, NativeList, NativeProgram
from harness.model.plan import Entry, Pass, Plan
from harness.model.source import CompilerOptions, Source

LAUNCH_FAILED = 719  # CUDA_ERROR_LAUNCH_FAILED

Start = CFUNCTYPE(c_int, POINTER(NativeProgram), POINTER(c_uint64), c_void_p)


def _items(kind: Any, listed: NativeList) -> Any:
    return (kind * listed.count).from_address(listed.items)


class EmulatedHost:
    def __init__(self) -> None:
        self._emulator = Emulator(CompilerOptions())
        self.device = self._emulator.device
        self._entries: dict[int, Entry] = {}
        self._start = Start(torch.compiler.disable(self._run))

    def load(self, source: Source, name: str) -> Entry:
        return self._emulator.load(source, name)

    def function(self, entry: Entry) -> int:
        self._entries[id(entry)] = entry
        return id(entry)

    def starter(self) -> tuple[int, int, int]:
        return ctypes.cast(self._start, c_void_p).value or 0, 0, 0

    def _as_pass(self, launch: NativeLaunch, buffers: Any) -> Pass:
        words = np.frombuffer(_items(c_uint8, launch.arguments), np.uint32).copy()
        for at, buffer, offset in _items(c_int64 * 3, launch.patches):
            words[at // 4 : at // 4 + 2].view(np.uint64)[0] = buffers[buffer] + offset
        return Pass(self._entries[launch.function], tuple(launch.grid), tuple(words))

    def _run(self, program: Any, buffers: Any, stream: int) -> int:
        try:
            passes = [self._as_pass(launch, buffers) for launch in _items(NativeLaunch, program[0].launches)]
            self._emulator.launch(Plan(tuple(passes)), {})
        except Exception as error:  # no exception can pass through the extension
            warnings.warn(f"gemm-ladder: {error}", stacklevel=1)
            return LAUNCH_FAILED
        return 0
