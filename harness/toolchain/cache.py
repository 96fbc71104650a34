"""Compiled code on disk, shared by every process."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from harness.errors import BadInput, CompileError, LadderError, Unavailable
from harness.system.paths import cache_folder

_ERROR = re.compile(r"\b(error|fatal)\b[^/\\]{0,12}:|undefined reference")


@contextmanager
def cache_slot(kind: str, *key: str | bytes) -> Iterator[Path]:
    """A folder for one key, which nobody else uses meanwhile."""
    digest = hashlib.sha256()
    for part in key:
        digest.update(hashlib.sha256(part.encode(errors="surrogateescape") if isinstance(part, str) else part).digest())
    folder = cache_folder() / kind / digest.hexdigest()[:24]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / "lock").acquire()
    except OSError as error:
        raise Unavailable(f"cannot write the cache in {cache_folder()} ({error.strerror}): set LADDER_CACHE") from None
    with lock:
        yield folder


def cached_file(kind: str, name: str, build: Callable[[Path], object], *key: str | bytes) -> Path:
    """`build` writes the file to the path it is given, unless an earlier call with this key did."""
    with cache_slot(kind, *key) as folder:
        if not (folder / name).exists():
            build(folder / f"partial-{name}")
            (folder / f"partial-{name}").replace(folder / name)
        return folder / name


def first_errors(output: str, most_lines: int = 12) -> str:
    """A compiler's output from its first error on."""
    lines = [line for line in output.splitlines() if line.strip()]
    start = next((i for i, line in enumerate(lines) if _ERROR.search(line)), 0)
    return "\n".join(lines[start : start + most_lines])


def compile_failure(output: str) -> LadderError:
    """A launch flag's value is compiled on a line named for the flag: an error there is a bad argument."""
    errors = first_errors(output)
    if flag := re.match(r"(?:\S*/)?(--(?:block|tile|shared|entry))[:(].*?error[^:]*: *(.*)", errors):
        return BadInput(f"{flag[1]} does not compile after the file: {flag[2]}")
    return CompileError(f"does not compile: {errors}")
