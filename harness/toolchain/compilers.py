"""The compiler for a library call, which runs in the caller's process and has to suit what that has loaded."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.errors import LadderError, Unavailable
from harness.model.source import CompilerOptions, Source
from harness.system.paths import SUPPORT
from harness.toolchain.launcher import launcher_by_cxx, launcher_by_nvcc
from harness.toolchain.nvcc import compile_offline, find_nvcc
from harness.toolchain.nvrtc import find_nvrtc

PROBE = Source(SUPPORT / "copy_matrix.cu")  # small, and every card can run it
OLDEST_ARCH = 75


@dataclass(frozen=True)
class Compiler:
    name: str
    version: str
    cubin: Callable[[Source, int], Path]  # for a source and an architecture
    launcher: Callable[[], Path]

    def proven(self, arch: int = OLDEST_ARCH) -> "Compiler":
        """Raise an error unless it compiles a kernel for that architecture."""
        self.cubin(PROBE, arch)
        return self


def _by_nvcc(source: Source, arch: int) -> Path:
    return compile_offline(source, CompilerOptions(), arch)[0]


def with_nvcc() -> Compiler:
    return Compiler("nvcc", find_nvcc().version, _by_nvcc, launcher_by_nvcc)


def with_nvrtc() -> Compiler:
    nvrtc = find_nvrtc()

    def cubin(source: Source, arch: int) -> Path:
        return _by_nvcc(source, arch) if nvrtc.lacks_header_for(source) else nvrtc.cubin(source, arch)

    return Compiler("NVRTC", nvrtc.version, cubin, lambda: launcher_by_cxx(nvrtc.headers))


def suitable_compiler(arch: int, driver_major: int) -> Compiler:
    """Take the first that works for this card and driver. Beside a CUDA build of PyTorch, its NVRTC is tried first."""
    has_cuda_torch = getattr(sys.modules.get("torch.version"), "cuda", None) is not None
    reasons = []
    for find in (with_nvrtc, with_nvcc) if has_cuda_torch else (with_nvcc, with_nvrtc):
        try:
            compiler = find()
            if int(compiler.version.partition(".")[0]) <= driver_major:
                return compiler.proven(arch)
            reasons.append(f"{compiler.name} {compiler.version} is too new for this driver of CUDA {driver_major}")
        except LadderError as error:
            reasons.append(str(error))
    raise Unavailable(f"no compiler here works for this GPU. {'. '.join(reasons)}")
