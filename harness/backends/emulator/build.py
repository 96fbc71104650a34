"""Compiles a kernel's own source into a library that the emulator can run."""

from dataclasses import dataclass
from pathlib import Path

from harness.backends.cache import cached_file
from harness.backends.cxx import Cxx
from harness.backends.emulator.rewrite import rewrite
from harness.data.paths import CU
from harness.data.source import CompilerOptions, Source

RUNTIME = CU / "emulator"

_RUNTIME_SOURCES = [RUNTIME / f"{name}.cpp" for name in ("scheduler", "shared_memory", "mbarrier")]
_LANGUAGE = ("-std=c++17", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-fno-threadsafe-statics", "-w")


@dataclass(frozen=True)
class Tool:
    """What watches a launch: an implementation of observer.h, and the flags that kernels need for it."""

    observer: tuple[Path, ...] = (RUNTIME / "no_observer.cpp",)
    kernel_flags: tuple[str, ...] = ("-O2",)


def _object(cxx: Cxx, path: Path) -> Path:
    headers = [header.read_bytes() for header in sorted(RUNTIME.rglob("*.h"))]
    flags = [*_LANGUAGE, "-O2", f"-I{RUNTIME}", "-c"]
    key: tuple[str | bytes, ...] = (cxx.version, *flags, path.read_bytes(), *headers)
    return cached_file("emulator", "runtime.o", lambda out: cxx.run([*flags, path, "-o", out]), *key)


def build_library(cxx: Cxx, source: Source, options: CompilerOptions, tool: Tool) -> Path:
    """The cache's key is the preprocessed text, so it follows every header and macro."""
    flags = [*_LANGUAGE, *tool.kernel_flags]
    folders = [f"-I{folder}" for folder in (RUNTIME / "include", *options.search_path)]
    preprocess: list[str | Path] = [*flags, *folders, "-include", RUNTIME / "prelude.h", "-fno-working-directory"]
    text = cxx.run([*preprocess, "-E", "-x", "c++", "-"], source.text().encode(errors="surrogateescape"))
    text = rewrite(text.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    objects = [_object(cxx, path) for path in (*_RUNTIME_SOURCES, *tool.observer)]

    def build(library: Path) -> None:
        # Compiled and linked apart: a tool's flags must not pull in the compiler's own sanitizer runtime.
        kernel = library.with_suffix(".o")
        cxx.run([*flags, "-c", "-x", "c++-cpp-output", "-", "-o", kernel], text)
        cxx.run(["-shared", kernel, *objects, "-o", library])
        kernel.unlink()

    return cached_file("emulator", "kernel.so", build, cxx.version, *flags, text, *map(str, objects))
