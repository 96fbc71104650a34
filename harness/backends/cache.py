"""Compiled code on disk, shared by every process."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from harness.data.paths import cache_folder
from harness.errors import Unavailable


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
    start = next((i for i, line in enumerate(lines) if re.search(r"\b(error|fatal|undefined reference)\b", line)), 0)
    return "\n".join(lines[start : start + most_lines])
