"""Builds launches.cpp, the library that starts every launch on a GPU. It needs cuda.h, and links to nothing."""

import os
from pathlib import Path

from harness.system.paths import PACKAGE, STRUCT_HEADERS
from harness.toolchain.cache import cached_file
from harness.toolchain.cxx import find_cxx
from harness.toolchain.nvcc import compile_host_code, find_nvcc

SOURCE = PACKAGE / "backends" / "cuda" / "launches.cpp"
_FLAGS = ["-std=c++17", "-O2", "--shared", f"-I{STRUCT_HEADERS}"]


def _texts() -> list[bytes]:
    return [path.read_bytes() for path in (SOURCE, STRUCT_HEADERS / "launches.h", STRUCT_HEADERS / "tensor_map.h")]


def launcher_by_nvcc() -> Path:
    """Build it with nvcc, which knows where the toolkit's headers are and which host compiler to call."""
    flags = [*_FLAGS, "--cudart=none", "--cudadevrt=none", "--no-device-link"]
    flags += [] if os.name == "nt" else ["-Xcompiler=-fPIC"]

    def build(library: Path) -> None:
        compile_host_code("the code that launches kernels", *flags, SOURCE, "-o", library)

    return cached_file("native", "launches.so", build, find_nvcc().version, *_texts())


def launcher_by_cxx(cuda_headers: Path) -> Path:
    cxx = find_cxx()

    def build(library: Path) -> None:
        cxx.run([*_FLAGS, "-fPIC", f"-I{cuda_headers}", SOURCE, "-o", library])

    return cached_file("native", "launches.so", build, cxx.version, str(cuda_headers), *_texts())
