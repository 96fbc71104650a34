"""Compiled code on disk, shared by every process."""

import hashlib
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from filelock import FileLock

from harness.errors import Unavailable
from harness.system.paths import cache_folder


def digest_of(parts: Iterable[str | bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part.encode(errors="surrogateescape") if isinstance(part, str) else part).digest())
    return digest.hexdigest()


def _checksum(folder: Path) -> bytes:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return digest_of(part for path in files for part in (path.name, path.read_bytes())).encode()


def cached_file(kind: str, name: str, build: Callable[[Path], object], *key: str | bytes) -> Path:
    """Return a file in the cache. `build` writes it at the path it is given, and may put others beside it.

    `build` is not called if an earlier call with this key left files that are still whole.
    """
    slot = cache_folder() / kind / digest_of(key)[:24]
    files, checksum = slot / "files", slot / "checksum"
    try:
        slot.mkdir(parents=True, exist_ok=True)
        with FileLock(slot / "lock"):
            if not checksum.exists() or checksum.read_bytes() != _checksum(files):
                checksum.unlink(missing_ok=True)
                shutil.rmtree(files, ignore_errors=True)
                files.mkdir()
                build(files / name)
                checksum.write_bytes(_checksum(files))
    except OSError as error:
        raise Unavailable(f"cannot write the cache in {cache_folder()} ({error.strerror}): set LADDER_CACHE") from None
    return files / name
