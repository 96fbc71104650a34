"""Checks the values that a caller passes. NumPy's numbers count as Python's."""

import numbers
import os
from collections.abc import Iterable, Sequence
from typing import Any

from harness.errors import BadInput
from harness.model.problem import OperationName, Problem, parse_sizes, problem_of

LONGEST_WAIT = 1e6  # seconds

Size = int | str | Sequence[int]


def whole_number(name: str, value: object, least: int = 0) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise BadInput(f"{name} must be a whole number from {least}, not {value!r}")
    return int(value)


def real_number(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real):
        raise BadInput(f"{name} must be a real number, not {value!r}")
    try:
        return float(value)
    except OverflowError:
        raise BadInput(f"{name} is too large") from None


def duration(name: str, value: object) -> float:
    if not 0 < (number := real_number(name, value)) <= LONGEST_WAIT:
        raise BadInput(f"{name} must be above 0 and at most {LONGEST_WAIT:,.0f} seconds, not {value}")
    return number


def as_text(name: str, value: object) -> str:
    """Require text or a path, and return it as text."""
    if not isinstance(value, str | os.PathLike):
        raise BadInput(f"{name} must be text, not {value!r}")
    return os.fsdecode(value)


def listed(value: Any) -> list[Any]:
    """Turn None, one item or several into a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def sized_problems(size: Size | list[Size], op: OperationName) -> list[Problem]:
    """Read a size, which is N, (M, N, K) or text as --size takes it. A list holds several."""
    if isinstance(size, list):
        if not size:
            raise BadInput("size is an empty list")
        return [problem for one in size for problem in sized_problems(tuple(one) if isinstance(one, list) else one, op)]
    if isinstance(size, str):
        return parse_sizes(size, op)
    sides = (int(side) if isinstance(side, str) and side.isdecimal() else side for side in listed(size))
    return [problem_of([whole_number("a size", side) for side in sides], op)]
