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
    """Compiled kernels. LADDER_CACHE moves them."""
    return Path(os.environ.get("LADDER_CACHE") or platformdirs.user_cache_dir("gemm-ladder"))


def portable(path: Path) -> str:
    """A name for `path` that says nothing about this machine."""
    for base in (CU.parent, Path.cwd()):
        if path.resolve().is_relative_to(base) and base.parent != base:
            return path.resolve().relative_to(base).as_posix()
    return path.name


def as_argument(path: Path) -> str:
    """As a command takes it from the working folder. A name that starts with a dash would be read as a flag."""
    try:
        text = os.path.relpath(path)
    except ValueError:  # on another drive
        return str(path)
    return os.path.join(os.curdir, text) if text.startswith("-") else text
