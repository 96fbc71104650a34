"""Finds every device of this machine."""

import itertools
from dataclasses import replace

from harness.backends.opening import TIMED_BACKENDS
from harness.errors import LadderError
from harness.model.device import Device
from harness.model.target import Target
from harness.run.worker import Worker


def devices_of(target: Target) -> dict[Target, Device]:
    """Those of the target's back end. Where it has none, this raises what its first would."""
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
    """For `auto`, every device that gives times, or the emulator if there is none."""
    if target.backend != "auto":
        return list(devices_of(target))
    found: list[Target] = []
    for backend in TIMED_BACKENDS:
        try:
            found += devices_of(replace(target, backend=backend))
        except LadderError:
            continue
    return found or [target]
