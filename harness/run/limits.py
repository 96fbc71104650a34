"""Refuses a problem that cannot be finished, before anything is allocated."""

import psutil

from harness.errors import BadInput
from harness.model.device import Device
from harness.model.plan import Plan
from harness.model.problem import Problem
from harness.model.settings import RunSettings
from harness.run.workspace import buffer_sizes

USABLE_SHARE = 0.9
LARGEST_SEMIRING_SIDE = 4096  # of a product that is verified in full, with no BLAS to lean on


def device_bytes(problem: Problem, plan: Plan, settings: RunSettings, launches: int = 1) -> int:
    return sum(buffer_sizes(problem, plan, settings, launches).values())


def _require_room(problem: Problem, needed: int, free: int, where: str) -> None:
    if needed > USABLE_SHARE * free:
        raise BadInput(f"{problem} needs {needed / 2**30:,.1f} GiB of memory on {where}; {free / 2**30:,.1f} are free")


def _require_plain_method(problem: Problem, settings: RunSettings) -> None:
    if settings.streams or settings.data != "uniform":
        raise BadInput(f"--streams and --data are for float32 plus-times, not {problem.algebra}")
    if settings.verify and not problem.algebra.is_arithmetic and problem.multiply_adds > LARGEST_SEMIRING_SIDE**3:
        raise BadInput(
            f"{problem} is too large to verify; the limit for {problem.semiring} is the work of "
            f"{LARGEST_SEMIRING_SIDE} cubed (`ladder bench --no-verify` only times it)"
        )


def require_feasible(problem: Problem, device: Device, settings: RunSettings) -> None:
    if not problem.algebra.is_ordinary:
        _require_plain_method(problem, settings)
    if settings.streams and not (problem.a.is_packed and problem.c.is_packed):
        raise BadInput(f"--streams copies row slices of A, and at {problem} its rows are not contiguous")
    # A thin product still runs whole tiles.
    work = max(problem.m, 8) * max(problem.n, 1 if problem.op == "gemv" else 8) * max(problem.k, 32)
    if device.largest_problem is not None and problem.m * problem.n > 0 and work > device.largest_problem:
        side = round(device.largest_problem ** (1 / 3))
        raise BadInput(f"{problem} is too large for {device.name} to finish; its limit is the work of {side} cubed")
    on_device = device_bytes(problem, Plan(), settings)
    on_host = 2 * problem.element_bytes * sum(layout.span for layout in problem.layouts.values())  # and integer twins
    if not problem.algebra.is_ordinary:  # the reference is whole, and has float64 copies of everything
        on_host += 24 * sum(layout.rows * layout.cols for layout in problem.layouts.values())
    if device.shares_host_memory:
        on_host += on_device
    _require_room(problem, on_device, device.memory_bytes, device.name)
    _require_room(problem, on_host, psutil.virtual_memory().available, "the host")
