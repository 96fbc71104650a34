"""Where the kernels and the cache are."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parent.parent

# A wheel carries cu/ inside the package; a clone has it beside the package.
CU = PACKAGE / "cu" if (PACKAGE / "cu").is_dir() else PACKAGE.parent / "cu"
INCLUDE = CU / "include"
SUPPORT = CU / "support"

EMULATOR_CPP = PACKAGE / "backends" / "emulator" / "native"
STRUCT_HEADERS = PACKAGE / "model"  # launches.h and tensor_map.h, each beside the Python that mirrors it

# Relative to the working folder: where a run keeps files that nobody asked for by name.
CASUAL_OUTPUT = Path(".ladder")


def cache_folder() -> Path:
    """Returns the folder of compiled kernels, which LADDER_CACHE may set."""
    return Path(os.environ.get("LADDER_CACHE") or platformdirs.user_cache_dir("gemm-ladder")).absolute()


def portable(path: Path) -> str:
    """Returns a name for `path` that says nothing about this machine."""
    for base in (CU.parent, Path.cwd()):
        if path.resolve().is_relative_to(base) and base.parent != base:
            return path.resolve().relative_to(base).as_posix()
    return path.name


def as_argument(path: Path) -> str:
    """Spells a path for a command in the working folder. A leading dash would be read as a flag, so ./ goes first."""
    try:
        text = os.path.relpath(path)
    except ValueError:  # on another drive
        return str(path)
    return os.path.join(os.curdir, text) if text.startswith("-") else text
