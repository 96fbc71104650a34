"""Maps return addresses in a library to lines of source."""

import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from harness.errors import SourceLine
from harness.system.paths import EMULATOR_CPP


def _is_kernel_source(path: Path) -> bool:
    return path.is_absolute() and not path.is_relative_to(EMULATOR_CPP) and "c++" not in path.parts and path.is_file()


def find_addr2line() -> str | None:
    return shutil.which("addr2line") or shutil.which("llvm-addr2line")


def source_lines(library: Path, base: int, sites: Iterable[int]) -> dict[int, list[SourceLine]]:
    """List each site's own line, then the calls that it was inlined into. The emulator's own files are left out."""
    sites, program = list(dict.fromkeys(sites)), find_addr2line()
    if program is None:  # the fault is still reported, without its line
        return {site: [] for site in sites}
    calls = "".join(f"{max(site - base - 1, 0):#x}\n" for site in sites)  # a site is just past its call
    done = subprocess.run([program, "-a", "-i", "-e", library], input=calls.encode(), capture_output=True)
    answers = re.split(r"^0x[0-9a-f]+$", done.stdout.decode(errors="surrogateescape"), flags=re.MULTILINE)[1:]
    found: dict[int, list[SourceLine]] = {site: [] for site in sites}
    for site, answer in zip(sites, answers, strict=False):
        for name, number in re.findall(r"^(.+):([1-9][0-9]*)(?: \(discriminator [0-9]+\))?$", answer, re.MULTILINE):
            if Path(name).is_absolute() and _is_kernel_source(path := Path(name).resolve()):
                found[site].append(SourceLine(path, int(number)))
    return found
