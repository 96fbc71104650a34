"""NVIDIA's compiler as a library. Every CUDA build of PyTorch brings the one that suits it and its driver."""

import functools
from dataclasses import dataclass
from pathlib import Path

from harness.errors import CompileError, Unavailable
from harness.model.source import CompilerOptions, Source
from harness.system.packages import install_command
from harness.system.paths import INCLUDE
from harness.toolchain.cache import cached_file
from harness.toolchain.failures import first_errors
from harness.toolchain.nvcc import architecture
from harness.toolchain.sources import files_of, unit_text

# NVRTC has no C library. This is what our kernels use of it; the functions are built in.
_C_HEADERS = {
    "stddef.h": "",
    "stdint.h": """#pragma once
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t, uintptr_t;
#define INT32_MAX 2147483647
""",
    "float.h": "#define FLT_MAX 3.402823466e38f\n",
    "math.h": "#define INFINITY __int_as_float(0x7f800000)\n",
}


@dataclass(frozen=True)
class Nvrtc:
    version: str
    headers: Path  # the CUDA runtime's

    def lacks_header_for(self, source: Source) -> bool:
        """Tell whether the source needs WMMA's header, of which the runtime's wheel has only a part."""
        return b"<mma.h>" in source.path.read_bytes() and not (self.headers / "crt" / "mma.h").exists()

    def _compile(self, text: str, flags: list[str]) -> bytes:
        from cuda.bindings import nvrtc

        names, texts = ([each.encode() for each in part] for part in (_C_HEADERS, _C_HEADERS.values()))
        _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"kernel.cu", len(names), texts, names)
        try:
            (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [each.encode() for each in flags])
            if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
                log = bytes(nvrtc.nvrtcGetProgramLogSize(program)[1])
                nvrtc.nvrtcGetProgramLog(program, log)
                errors = first_errors(log.rstrip(b"\0").decode(errors="replace")) or status.name
                raise CompileError(f"does not compile with NVRTC {self.version}: {errors}")
            cubin = bytes(nvrtc.nvrtcGetCUBINSize(program)[1])
            nvrtc.nvrtcGetCUBIN(program, cubin)
            return cubin
        finally:
            nvrtc.nvrtcDestroyProgram(program)

    def cubin(self, source: Source, arch: int) -> Path:
        """Compile one of our own kernels, unless the cache has it."""
        text, files = unit_text(source, CompilerOptions()), files_of(source.path, CompilerOptions())
        flags = ["-std=c++17", "-default-device", f"-arch=sm_{architecture(source, arch)}"]

        def build(path: Path) -> None:
            path.write_bytes(self._compile(text, [*flags, f"-I{INCLUDE}", f"-I{self.headers}"]))

        key = ("nvrtc", self.version, *flags, *_C_HEADERS.values(), text)
        return cached_file("cubin", "kernel.cubin", build, *key, *(path.read_bytes() for path in files))


@functools.cache
def find_nvrtc() -> Nvrtc:
    """Find the NVRTC that is loaded already, or else one from NVIDIA's wheels, conda or the toolkit."""
    try:
        from cuda.bindings import nvrtc
        from cuda.pathfinder import find_nvidia_header_directory

        _, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError):  # the second is how a missing library is reported
        raise Unavailable(f"NVRTC was not found. It comes with PyTorch: {install_command('torch')}") from None
    if (headers := find_nvidia_header_directory("cudart")) is None:
        raise Unavailable(f"NVRTC {major}.{minor} lacks the CUDA runtime's headers: {install_command('torch')}")
    return Nvrtc(f"{major}.{minor}", Path(headers))
