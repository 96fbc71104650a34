"""What a record says about where it was made. It holds no host name and no absolute path."""

import datetime
import platform
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from harness.model.device import Device
from harness.model.result import Result
from harness.model.source import CompilerOptions
from harness.records.record import Record
from harness.system.paths import PACKAGE, portable

_ABSOLUTE_PATH = re.compile(
    r"""(?:(?<![\w./\\)])/|\b[A-Za-z]:[\\/])(?:[^\s/\\:"'()][^/\\:"'()\n]*[\\/])+[^\s/\\:"'()]+"""
)


def without_paths(text: str) -> str:
    return _ABSOLUTE_PATH.sub(lambda match: portable(Path(match[0])), text)


def _commit() -> str | None:
    """Return gemm-ladder's own commit, if it runs from a clone."""
    if not (PACKAGE.parent / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "-C", str(PACKAGE.parent), "describe", "--always", "--dirty", "--exclude=*"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None


def version() -> str | None:
    try:
        return metadata.version("gemm-ladder")
    except metadata.PackageNotFoundError:
        return None


def _command() -> str | None:
    """Return the command line, or None in a program that imports the harness and has its own arguments."""
    program = Path(sys.argv[0])
    if program.stem != "ladder" and program.resolve() != PACKAGE / "__main__.py":
        return None

    def shorten(word: str) -> str:
        flag, value = re.fullmatch(r"(-[A-Z]|--[\w-]+=|)(.*)", word, re.DOTALL).groups()  # type: ignore[union-attr]
        return flag + (portable(Path(value)) if Path(value).is_absolute() else value)

    return shlex.join(["ladder", *map(shorten, sys.argv[1:])])


def environment(device: Device, options: CompilerOptions, seed: int | None) -> dict[str, Any]:
    return {
        "backend": device.backend,
        "card": device.name,
        "architecture": f"sm_{device.arch}" if device.arch and device.timed else None,
        "processors": device.processors if device.timed else None,
        "memory_bytes": device.memory_bytes,
        **device.versions,
        "flags": options.as_flags(),
        "seed": seed,
        "command": _command(),
        "commit": _commit(),
        "version": version(),
        "python": platform.python_version(),
        "date": datetime.date.today().isoformat(),
    }


def make_record(
    results: Iterable[Result], device: Device, options: CompilerOptions, seed: int | None, **more: Any
) -> Record:
    """Make a record of the results. `more` goes into its environment."""
    cleaned = tuple(replace(result, reason=without_paths(result.reason)) for result in results)
    return Record({**environment(device, options, seed), **more}, cleaned)
