"""The host's C++ compiler."""

import functools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.errors import Unavailable
from harness.toolchain.failures import compile_failure

HOW_TO_GET = "install g++ (Debian or Ubuntu: `apt install g++`; on Windows, inside WSL), or name a compiler in CXX"


@dataclass(frozen=True)
class Cxx:
    program: str
    version: str

    @property
    def is_clang(self) -> bool:
        return "clang" in self.version

    def _start(self, arguments: Sequence[str | Path], source: bytes = b"") -> "subprocess.CompletedProcess[bytes]":
        environment = {**os.environ, "LC_ALL": "C"}
        return subprocess.run([self.program, *arguments], input=source, capture_output=True, env=environment)

    def _compile_nothing(self) -> "subprocess.CompletedProcess[bytes]":
        with tempfile.TemporaryDirectory() as folder:
            return self._start(["-std=c++17", "-shared", "-x", "c++", "-", "-o", Path(folder, "empty.so")])

    def accepts(self, flags: Sequence[str]) -> bool:
        done = self._start([*flags, "-S", "-x", "c++", "-", "-o", os.devnull])
        return done.returncode == 0 and not done.stderr

    def run(self, arguments: Sequence[str | Path], source: bytes = b"") -> bytes:
        """Run the compiler, and return its standard output."""
        done = self._start(arguments, source)
        if done.returncode != 0:
            raise compile_failure(done.stderr.decode(errors="replace"), self._compile_nothing)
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
