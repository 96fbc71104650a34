"""From a return address in an instrumented library to lines of source."""

import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from harness.backends.emulator.build import RUNTIME
from harness.errors import Unavailable
from harness.model.fault import SourceLine


def _is_kernel_source(path: Path) -> bool:
    return (
        path.is_absolute() and not path.is_relative_to(RUNTIME.resolve()) and "c++" not in path.parts and path.is_file()
    )


def source_lines(library: Path, base: int, sites: Iterable[int]) -> dict[int, list[SourceLine]]:
    """Each site's own line, then the calls that it was inlined into. The emulator's own files are left out."""
    program = shutil.which("addr2line") or shutil.which("llvm-addr2line")
    if program is None:
        raise Unavailable("addr2line was not found: install binutils")
    sites = list(dict.fromkeys(sites))
    calls = "".join(f"{max(site - base - 1, 0):#x}\n" for site in sites)  # a site is just past its call
    done = subprocess.run([program, "-a", "-i", "-e", library], input=calls.encode(), capture_output=True)
    answers = re.split(r"^0x[0-9a-f]+$", done.stdout.decode(errors="surrogateescape"), flags=re.MULTILINE)[1:]
    found: dict[int, list[SourceLine]] = {site: [] for site in sites}
    for site, answer in zip(sites, answers, strict=False):
        for name, number in re.findall(r"^(.+):([1-9][0-9]*)(?: \(discriminator [0-9]+\))?$", answer, re.MULTILINE):
            if Path(name).is_absolute() and _is_kernel_source(path := Path(name).resolve()):
                found[site].append(SourceLine(path, int(number)))
    return found
