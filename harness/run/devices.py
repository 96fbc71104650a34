"""Finds every device of this machine."""

import itertools
from contextlib import suppress
from dataclasses import replace

from harness.backends.opening import TIMED_BACKENDS
from harness.errors import LadderError
from harness.model.device import Device
from harness.model.target import Target
from harness.run.worker import Worker


def devices_of(target: Target) -> dict[Target, Device]:
    """Find the devices of the target's back end. If it has none, raise the error from opening the first."""
    found: dict[Target, Device] = {}
    for index in itertools.count():
        try:
            with Worker(replace(target, device=index)) as worker:
                found[worker.target] = worker.device
        except LadderError:
            if not found:
                raise
            break
    return found


def every_target(target: Target) -> list[Target]:
    """List a back end's devices. Those of `auto` are all that give times, or else the emulator."""
    if target.backend != "auto":
        return list(devices_of(target))
    found: list[Target] = []
    for backend in TIMED_BACKENDS:
        with suppress(LadderError):
            found += devices_of(replace(target, backend=backend))
    return found or [target]
