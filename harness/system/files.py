"""Reading and writing the user's files."""

import codecs
import os
import re
from collections.abc import Iterable
from pathlib import Path

from harness.errors import BadInput

_CPP_SUFFIXES = (".cu", ".cuh", ".h", ".hh", ".hpp", ".c", ".cc", ".cpp", ".cxx", ".inc", ".inl")
_INPUT_SUFFIXES = (*_CPP_SUFFIXES, ".cl", ".ptx", ".py", ".npz", ".npy")


def is_utf16(data: bytes) -> bool:
    return data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def read_text(path: Path) -> str:
    """Reads a file as editors save it: with or without a BOM, with any line ending, and comments in any encoding."""
    data = path.read_bytes()
    encoding = "utf-16" if is_utf16(data) else "utf-8-sig"
    return re.sub(r"\r\n?", "\n", data.decode(encoding, errors="replace"))


def read_input(path: Path, largest: int, what: str) -> str:
    """Reads a file that the user named, if it has at most `largest` bytes."""
    try:
        if path.stat().st_size > largest:
            raise BadInput(f"{path} is larger than {largest // 2**20} MiB, the limit for {what}")
        return read_text(path)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None


def require_writable(path: Path) -> None:
    """Checks before a run that its results can be saved after it."""
    if path.is_dir():
        raise BadInput(f"cannot write {path}: it is a folder")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise BadInput(f"cannot write {path}: {folder} is not a writable folder")


def write_atomically(path: Path, content: str | bytes) -> None:
    """Writes a file so that it is either whole or as it was before."""
    data = content.encode() if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            path.write_bytes(data)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
        try:
            partial.write_bytes(data)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None


def has_content(path: Path) -> bool:
    return os.path.isfile(path) and path.stat().st_size > 0


def require_replaceable(output: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuses an output that would replace what the run reads, or any other source or arrays. Links are followed."""
    require_writable(output)
    if not has_content(output):
        return
    if any(os.path.exists(path) and output.samefile(path) for path in inputs):
        raise BadInput(f"writing {output} would replace an input of this run: choose another name")
    if output.resolve().suffix.lower() in _INPUT_SUFFIXES:
        raise BadInput(f"writing {output} would replace a source or an input: choose another name")
