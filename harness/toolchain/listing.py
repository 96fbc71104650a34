"""What the compiler knows of one kernel: its resources, and the line of source behind each instruction."""

import functools
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.model.details import Resources
from harness.model.plan import Entry
from harness.model.profile import Frames
from harness.model.source import CompilerOptions
from harness.toolchain.nvcc import compile_offline, find_tool, symbol_in

_PLACE = re.compile(r'\s*//## File "(.*?)", line ([0-9]+)')
_INSTRUCTION = re.compile(r"\s*/\*[0-9a-f]+\*/(.*)")


@dataclass(frozen=True)
class Listing:
    resources: Resources
    instructions: tuple[tuple[str, Frames], ...]  # opcodes, in order. Empty without nvdisasm


def opcode(instruction: str) -> str:
    """Extract the opcode: `@!P0 LDG.E.128 R4, desc[UR8][R2.64]` gives `LDG.E.128`."""
    match = re.match(r"\s*(?:@\S+\s+)?([\w.]*)", instruction)
    return match[1] if match else ""


def parse_listing(text: str, symbol: str) -> tuple[tuple[str, Frames], ...]:
    """Pair each opcode with its line and inlined calls, which the latest comments before it give."""
    body = text.partition(f"\n.text.{symbol}:\n")[2].partition("\n//-----")[0]
    resolved = functools.cache(lambda name: Path(name).resolve())
    instructions: list[tuple[str, Frames]] = []
    frames: Frames = ()
    coming: list[tuple[Path, int]] = []
    for line in body.splitlines():
        if place := _PLACE.match(line):
            coming.append((resolved(place[1]), int(place[2])))
        elif instruction := _INSTRUCTION.match(line):
            frames, coming = tuple(coming) or frames, []
            instructions.append((opcode(instruction[1]), frames))
    return tuple(instructions)


def listing(entry: Entry, options: CompilerOptions, arch: int) -> Listing:
    """Disassemble a kernel. `options` must be those of a profile build, which keeps the lines."""
    cubin, kernels = compile_offline(entry.source, options, arch)
    symbol = symbol_in(cubin, entry.source, entry.name)
    resources = next(each for each in kernels if each.entry == symbol)
    program = find_tool("nvdisasm")
    if program is None:
        return Listing(resources, ())
    done = subprocess.run([program, "--print-code", "--print-line-info-inline", cubin], capture_output=True)
    return Listing(resources, parse_listing(done.stdout.decode(errors="replace").replace("\r\n", "\n"), symbol))
