"""What `ladder check` is asked to test."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from harness.checks.requirements import parse_requirements
from harness.errors import BadInput
from harness.kernels.kernel import Kernel
from harness.model.device import Device
from harness.model.problem import Problem
from harness.model.properties import PROPERTIES
from harness.model.settings import RunSettings
from harness.operations.epilogue import NO_EPILOGUE, EpilogueOptions
from harness.run.limits import require_feasible

BY_SIZE = ("squares", "rectangles", "edges")


@dataclass(frozen=True)
class Scope:
    skip: frozenset[str] = frozenset()
    sizes: tuple[Problem, ...] = ()  # in place of the built-in ones
    as_rung: bool = False  # holds a user's file to the stricter rules of a rung
    eager: bool = False  # stops at the first fault, and does not look for a smaller shape
    required: tuple[str, ...] = ()  # names in harness.checks.requirements
    epilogue: EpilogueOptions = NO_EPILOGUE  # every probe has it


def _property_names(words: Iterable[str]) -> frozenset[str]:
    names = [name.strip() for word in words for name in word.split(",")]
    for name in names:
        if name not in PROPERTIES:
            (nearest,) = difflib.get_close_matches(name, PROPERTIES, n=1, cutoff=0)
            known = ", ".join(PROPERTIES)
            raise BadInput(f"no property is named '{name}'. Did you mean '{nearest}'? There are {known}")
    return frozenset(names)


def scope_of(
    skip: Iterable[str], only: Iterable[str], sizes: Sequence[Problem] = (), require: Iterable[str] = ()
) -> Scope:
    asked = _property_names(only)
    asked |= set(BY_SIZE) if "launch" in asked else set()  # their runs are what shows a wrong launch
    required, skipped = parse_requirements(require), _property_names(skip)
    if both := sorted(skipped.intersection(required)):
        raise BadInput(f"{both[0]} is both required and skipped: leave it out of --require or of --skip")
    kept = (asked or frozenset(PROPERTIES)).union(set(required) & set(PROPERTIES)) - skipped
    if not kept:
        raise BadInput("--skip and --only leave no property to check")
    if empty := next((size for size in sizes if not size.m * size.n), None):
        raise BadInput(f"at {empty} C is empty and no kernel runs, so nothing would be checked")
    return Scope(frozenset(PROPERTIES) - kept, tuple(sizes), required=required)


def require_checkable(
    device: Device | None,
    kernels: Sequence[Kernel],
    sizes: Sequence[Problem],
    epilogue: EpilogueOptions,
    settings: RunSettings,
) -> None:
    """Refuse sizes and an epilogue that a kernel does not take, or that are too large for the device."""
    for kernel in kernels:
        for size in sizes or [kernel.usual_problem]:
            kernel.require_supported(epilogue.added_to(size))
    if device:
        for size in sizes:
            require_feasible(epilogue.added_to(size), device, settings)
