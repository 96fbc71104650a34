"""Finds the lines that have run in a kernel that g++ has built with -fsanitize-coverage=trace-pc."""

import ctypes
import functools
import itertools
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from harness.errors import SourceLine, Unavailable
from harness.model.coverage import Coverage
from harness.system.files import read_text
from harness.toolchain.addr2line import source_lines

_FLAGS = 1 << 22  # the length of ladder_blocks_run in access_stream.cpp
_HOOK = "<__sanitizer_cov_trace_pc>"


@functools.cache
def _basic_blocks(library: Path) -> dict[int, set[SourceLine]]:
    """Map the address that each call of the hook returns to, to the lines of the code from there to the next call."""
    if not (objdump := shutil.which("objdump")):
        raise Unavailable("objdump was not found, and it takes that to tell which lines ran: install binutils")
    listing = subprocess.run([objdump, "-d", "--no-show-raw-insn", library], capture_output=True, check=True).stdout
    block_of: dict[int, int] = {}
    for function in listing.decode(errors="replace").split("\n\n"):
        start = None
        instructions = re.findall(r"^ *([0-9a-f]+):\t(.*)", function, re.MULTILINE) if _HOOK in function else []
        for (address, text), (following, _) in itertools.pairwise(instructions):
            start = int(following, 16) if text.endswith(_HOOK) else start
            if start:
                block_of[int(address, 16) + 1] = start  # a site is one past what it names
    blocks = defaultdict(set)
    for site, lines in source_lines(library, 0, block_of).items():
        blocks[block_of[site]].update(lines)
    return blocks


def compiled_coverage(library: Path, code: ctypes.CDLL) -> Coverage:
    if not hasattr(code, "ladder_findings"):  # only the checker's build has the hooks
        return Coverage()
    flags, base = (ctypes.c_bool * _FLAGS).in_dll(code, "ladder_blocks_run"), code.ladder_load_address()
    blocks = _basic_blocks(library)
    ran = (lines for start, lines in blocks.items() if flags[(base + start) // 4 % _FLAGS])
    return Coverage(frozenset().union(*blocks.values()), frozenset().union(*ran))


def statements_in(coverage: Coverage, files: Collection[Path]) -> Coverage:
    """Keep the lines of these files, less those with only braces or `else`, to which compilers give stray jumps."""
    kept = {
        SourceLine(path, number)
        for path in files
        for number, text in enumerate(read_text(path).split("\n"), start=1)
        if not re.fullmatch(r"(?:[\s{};]|else\b)*(?://.*)?", text)
    }
    return Coverage(coverage.with_code & kept, coverage.ran & kept)
