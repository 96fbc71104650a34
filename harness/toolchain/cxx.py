"""The host's C++ compiler."""

import functools
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.errors import Unavailable
from harness.toolchain.cache import compile_failure

HOW_TO_GET = "install g++ (Debian or Ubuntu: `apt install g++`; on Windows, inside WSL), or name a compiler in CXX"


@dataclass(frozen=True)
class Cxx:
    program: str
    version: str

    def run(self, arguments: Sequence[str | Path], source: bytes = b"") -> bytes:
        """Returns the compiler's standard output."""
        environment = {**os.environ, "LC_ALL": "C"}
        done = subprocess.run([self.program, *arguments], input=source, capture_output=True, env=environment)
        if done.returncode != 0:
            raise compile_failure(done.stderr.decode(errors="replace"))
        return done.stdout


@functools.cache
def find_cxx(ccbin: str | None = None) -> Cxx:
    chosen = ccbin or os.environ.get("CXX")
    program = next(filter(None, map(shutil.which, [chosen] if chosen else ["g++", "c++", "clang++"])), None)
    if program is None:
        raise Unavailable(f"the C++ compiler '{chosen}' was not found" if chosen else f"no C++ compiler: {HOW_TO_GET}")
    banner = subprocess.run([program, "--version"], capture_output=True, text=True, errors="replace").stdout
    if not re.search(r"\+\+|clang|GCC|Free Software", banner):
        raise Unavailable(f"'{program}' is not g++ or clang++: {HOW_TO_GET}")
    return Cxx(program, banner.partition("\n")[0])
