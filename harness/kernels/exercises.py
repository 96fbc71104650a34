"""Makes an exercise by leaving a rung's idea out of its own source, so the two cannot drift apart."""

import re
import textwrap

import msgspec

from harness.errors import BadInput
from harness.kernels.catalog import ladder_of
from harness.system.files import read_text
from harness.system.paths import CU, SUPPORT

WIDTH = 120


class Gap(msgspec.Struct, frozen=True):
    first: str
    last: str
    hint: str
    stub: list[str] = []


class Exercise(msgspec.Struct, frozen=True):
    goal: str
    gaps: list[Gap]


def exercises() -> dict[str, Exercise]:
    return msgspec.toml.decode(read_text(SUPPORT / "exercises.toml"), type=dict[str, Exercise])


def _comment(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(text, WIDTH, initial_indent=f"{indent}// ", subsequent_indent=f"{indent}// ")


def exercise_text(rung: str) -> str:
    if not (exercise := exercises().get(rung)):
        raise BadInput(f"there is no exercise named '{rung}'; there are {', '.join(exercises())}")
    text = re.sub(r'#include "\.\./include/(.*)"', r"#include <\1>", read_text(CU / ladder_of(rung) / f"{rung}.cu"))
    lines = [line for line in text.split("\n") if not line.startswith("// ladder: place")]
    for gap in exercise.gaps:
        first = next(number for number, line in enumerate(lines) if gap.first in line)
        last = next(number for number, line in enumerate(lines) if number >= first and gap.last in line)
        indent = lines[first].removesuffix(lines[first].lstrip())
        lines[first : last + 1] = [*_comment(f"TODO: {gap.hint}", indent), *(indent + line for line in gap.stub)]
    task = f"Exercise: fill in each TODO. You are done when this passes `ladder check`, and its profile beside `{rung}`"
    return "\n".join([*_comment(f"{task} shows that {exercise.goal}."), "//", *lines])
