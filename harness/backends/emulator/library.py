"""A compiled kernel library, loaded into this process."""

import ctypes
import os
import threading
from collections.abc import Mapping
from pathlib import Path

from harness.backends.emulator.unsupported import require_known_builtins
from harness.backends.host_memory import HostBuffer
from harness.errors import CompileError, Crash, Misaligned, Unavailable
from harness.kernels.wrapped import declaration_bytes, declared_entry
from harness.model.plan import Entry, Pass, pack_arguments
from harness.model.source import Source


class _Region(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("start", ctypes.c_void_p), ("bytes", ctypes.c_uint64))


class _Job(ctypes.Structure):
    """emulator::Job in runtime.h."""

    _fields_ = (
        ("entry", ctypes.c_void_p),
        ("arguments", ctypes.c_char_p),
        ("grid", ctypes.c_uint32 * 3),
        ("block", ctypes.c_uint32 * 3),
        ("shared_bytes", ctypes.c_uint32),
        ("cluster_blocks", ctypes.c_uint32),
        ("buffers", ctypes.POINTER(_Region)),
        ("buffer_count", ctypes.c_uint64),
    )


# In the order of enum Failure in scheduler.cpp.
_FAILURES = ((Crash, "crashed"), (Misaligned, "crashed"), (Unavailable, "the emulator cannot go on"))
_ONE_LAUNCH_AT_A_TIME = threading.Lock()  # a library's scheduler is global state
if hasattr(os, "register_at_fork"):  # a child forked in the middle of a launch would inherit half of it
    os.register_at_fork(
        before=_ONE_LAUNCH_AT_A_TIME.acquire,
        after_in_parent=_ONE_LAUNCH_AT_A_TIME.release,
        after_in_child=_ONE_LAUNCH_AT_A_TIME.release,
    )


class Library:
    def __init__(self, source: Source, path: Path) -> None:
        self.source, self.path = source, path
        try:
            self.code = ctypes.CDLL(str(path))
        except OSError as error:
            require_known_builtins(str(error))
            raise CompileError(f"does not link: {str(error).removeprefix(f'{path}: ')}") from None
        self.code.ladder_launch.restype = ctypes.c_char_p

    def entry(self, name: str) -> Entry:
        try:
            declaration = (ctypes.c_char * declaration_bytes(self.source)).in_dll(
                self.code, f"{self.source.symbol(name)}_launch"
            )
        except ValueError:
            raise CompileError(f"{self.source.path.name} has no line LAUNCH({name}, ...)") from None
        return declared_entry(self.source, name, declaration.raw)

    def run(self, step: Pass, buffers: Mapping[str, HostBuffer]) -> None:
        regions = [_Region(name.encode(), buffer.address, buffer.nbytes) for name, buffer in buffers.items()]
        job = _Job(
            ctypes.cast(self.code[f"{self.source.symbol(step.entry.name)}_entry"], ctypes.c_void_p),
            pack_arguments(step.arguments, {name: buffer.address for name, buffer in buffers.items()}),
            step.grid3,
            (*step.entry.block, 1),
            step.entry.shared_bytes,
            step.entry.cluster_blocks,
            (_Region * len(regions))(*regions),
            len(regions),
        )
        with _ONE_LAUNCH_AT_A_TIME:
            failure = self.code.ladder_launch(ctypes.byref(job))
            error, opening = _FAILURES[self.code.ladder_failure_kind()]
        if failure:
            raise error(f"{opening}: {failure.decode(errors='replace')}")
