"""Turns the scheduler's account of a failed launch into an error. The C++ half is native/failure.h."""

import ctypes
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from harness.backends.emulator.places import Lines, line_to_name, trail_of
from harness.errors import Crash, LadderError, Misaligned, Phase, Unavailable, Wait, WaitKind

CRASHED = "crashed: "
Sites = ctypes.c_uint64 * 24


class WaitsForBlock(Unavailable):
    """A block waits for one that has not run."""


class _Wait(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_int),
        ("threads", ctypes.c_int),
        ("number", ctypes.c_uint),
        ("phase", ctypes.c_int * 5),
        ("name", ctypes.c_char * 96),
        ("sites", Sites),
    )


class Failure(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_int),
        ("wait_count", ctypes.c_int),
        ("message", ctypes.c_char * 1024),
        ("sites", Sites),
        ("waits", _Wait * 16),
    )


# By Failure::Kind. Any other is a plain Crash.
_MISALIGNED = 1
_NO_VERDICT = {2: Unavailable, 3: WaitsForBlock}


def _wait(raw: Any, lines: Lines, own_file: Path) -> Wait:
    kind = list(WaitKind)[raw.kind]
    numbers = {WaitKind.NAMED_BARRIER: str(raw.number), WaitKind.WARP: f"with mask {raw.number:#010x}"}
    name, place = (
        numbers.get(kind, raw.name.decode(errors="replace")),
        line_to_name(trail_of(raw.sites, lines), own_file),
    )
    return Wait(kind, raw.threads, name, place, Phase(*raw.phase) if kind is WaitKind.MBARRIER else None)


def error_of(
    message: str, failure: Failure, find_lines: Callable[[Iterable[int]], Lines], own_file: Path
) -> LadderError:
    if failure.kind in _NO_VERDICT:
        return _NO_VERDICT[failure.kind](f"the emulator cannot go on: {message}")
    # An mbarrier that has all its arrivals waits for no thread, so its bytes are the cause of the other waits.
    stuck = sorted(failure.waits[: failure.wait_count], key=lambda raw: (raw.kind, raw.phase[2] > 0))
    lines = find_lines(site for each in (failure, *stuck) for site in each.sites if site)
    waits = tuple(_wait(raw, lines, own_file) for raw in stuck)
    kind = Misaligned if failure.kind == _MISALIGNED else Crash
    error = kind(CRASHED + (f"{message}: {'; '.join(map(str, waits[:2]))}" if waits else message))
    error.trail, error.waits = trail_of((stuck[0] if stuck else failure).sites, lines), waits
    error.place = line_to_name(error.trail, own_file)
    return error
