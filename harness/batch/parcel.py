"""A call, with the files that it reads, in a form that another machine can run."""

import functools
import hashlib
import io
import os
import pickle
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.system.paths import CU, PACKAGE


@functools.cache
def code_version() -> str:
    """Hashes the text of the harness and its kernels, because many commits share one version number."""
    trees = {PACKAGE: [path for path in PACKAGE.rglob("*") if not path.is_relative_to(CU)], CU: [*CU.rglob("*")]}
    digest = hashlib.sha256()
    for top, paths in trees.items():
        for name in sorted(path.relative_to(top).as_posix() for path in paths if path.is_file()):
            if "__pycache__" not in name:
                digest.update(name.encode() + (top / name).read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:12]


class _Packer(pickle.Pickler):
    """Stores an absolute path relative to cu/, or to the parcel's root."""

    def __init__(self, file: io.BytesIO, root: Path) -> None:
        super().__init__(file)
        self.tops = {"cu": CU, "root": root}

    def persistent_id(self, value: Any) -> tuple[str, str] | None:
        for name, top in self.tops.items() if isinstance(value, Path) and value.is_absolute() else ():
            if (path := value.resolve()).is_relative_to(top):
                return name, path.relative_to(top).as_posix()
        return None


class _Unpacker(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, root: Path) -> None:
        super().__init__(file)
        self.tops = {"cu": CU, "root": root}

    def persistent_load(self, place: tuple[str, str]) -> Path:
        return self.tops[place[0]] / place[1]


@dataclass(frozen=True)
class Parcel:
    call: bytes
    files: dict[str, bytes]  # by their paths under the root
    folders: list[str]  # likewise. The first is the working folder
    version: str

    @classmethod
    def of(cls, call: Callable[..., Any], paths: Iterable[Path]) -> "Parcel":
        """Packs a call. `paths` are the files that it reads, and the folders that it needs to find."""
        own = [path for path in map(Path.resolve, paths) if not path.is_relative_to(CU)]
        folders = [Path.cwd().resolve(), *filter(Path.is_dir, own)]
        root = Path(os.path.commonpath([*folders, *own]))
        _Packer(packed := io.BytesIO(), root).dump(call)
        files = {path.relative_to(root).as_posix(): path.read_bytes() for path in own if path.is_file()}
        return cls(packed.getvalue(), files, [each.relative_to(root).as_posix() for each in folders], code_version())

    def unpacked(self, root: Path) -> tuple[Callable[..., Any], Path]:
        """Writes the files under `root`, and returns the call and its working folder."""
        for folder in self.folders:
            (root / folder).mkdir(parents=True, exist_ok=True)
        for name, content in self.files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)
        return _Unpacker(io.BytesIO(self.call), root).load(), root / self.folders[0]
