"""Runs the real nvcc, and starts each cubin with the path of the emulator's build of the same source.

For a launcher, whose kernels go by their mangled names, that is the path of its PTX.
"""

import re
import subprocess
import sys
from pathlib import Path

nvcc, *arguments = sys.argv[1:]
status = subprocess.run([nvcc, *arguments]).returncode
if status or "--cubin" not in arguments:
    sys.exit(status)

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from harness.backends.emulator.build import Tool, build_interpreter, build_library  # noqa: E402
from harness.errors import LadderError  # noqa: E402
from harness.model.source import CompilerOptions, Source  # noqa: E402
from harness.toolchain.cxx import find_cxx  # noqa: E402

unit = next(Path(word) for word in arguments if word.endswith(".cu"))
cubin = Path(arguments[arguments.index("-o") + 1]) if "-o" in arguments else unit.with_suffix(".cubin")
if "LADDER_CALL" in unit.read_text():
    build_interpreter(find_cxx(), Tool())  # now, or its build would count against the first launch's time limit
    cubin.write_bytes(f"{cubin.with_name('kernel.ptx')}\0".encode() + cubin.read_bytes())
    sys.exit()
parts = re.split(r'#include "((?!.*wrapped\.cuh).*)"', unit.read_text(), maxsplit=1)
if len(parts) == 1:  # the harness's control: an empty file
    sys.exit()
before, path, after = parts
options = CompilerOptions(tuple(Path(word[2:]) for word in arguments if word.startswith("-I")))
try:
    emulated = build_library(find_cxx(), Source(Path(path), before=before, after=after), options, Tool())
except LadderError:
    emulated = "(the emulator cannot run this)"
cubin.write_bytes(f"{emulated}\0".encode() + cubin.read_bytes())
