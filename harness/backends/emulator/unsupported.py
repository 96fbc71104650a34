"""Refuses the C++ that the emulator cannot run. documents/reference/emulator.md lists the same."""

import re

from harness.errors import Unavailable
from harness.toolchain.cpp_text import blanked

_CONSTRUCTS = {
    r"\b(?:asm|__asm__|__asm)\b": "raw inline PTX (the wrappers in cu/include/ptx/ have CPU twins)",
    r"\b(?:wmma|nvcuda)\s*::(?!\s*wmma\s*;)": "the WMMA API",
    r"\b(?:cuda|cub|thrust|cutlass|cute)\s*::": "libcu++, CUB, Thrust or CUTLASS",
    r"\b(?:this_grid|this_cluster|coalesced_threads|memcpy_async)\b": "this part of cooperative groups",
    r"\b(?:tex[123]D\w*|surf[123]D\w*|CUtensorMap)\b": "textures, surfaces or tensor maps",
    r"<<<": "a launch from device code",
}
_UNKNOWN_BUILTIN = re.compile(
    r"'(__\w+|atomic[A-Z]\w*)' (?:was not declared|does not name|that depend)|(?:identifier '|symbol: )(__\w+)"
)
_NEXT_STEP = "it needs a GPU"

# Headers that a kernel's file may include for its host code, or for what the prelude has already. They are empty here.
_EMPTY = """
    builtin_types.h cublas.h cublasLt.h cublas_v2.h cuda.h cudaTypedefs.h cuda_device_runtime_api.h cuda_fp8.h
    cuda_profiler_api.h cuda_runtime.h cuda_runtime_api.h curand.h curand_kernel.h cudnn.h device_atomic_functions.h
    device_functions.h device_launch_parameters.h driver_types.h helper_cuda.h helper_functions.h math_functions.h
    mma.h nvToolsExt.h nvtx3/nvToolsExt.h vector_functions.h cooperative_groups/memcpy_async.h
    cub/cub.cuh cuda/barrier cuda/pipeline thrust/device_vector.h thrust/host_vector.h
    torch/extension.h torch/types.h ATen/ATen.h ATen/cuda/CUDAContext.h c10/cuda/CUDAException.h
"""
EMPTY_HEADERS = _EMPTY.split()


def require_supported(code: str, file: str, first_line: int) -> None:
    code = re.sub(r"\busing\s+namespace\b[^;]*", lambda using: blanked(using[0]), code)
    for pattern, what in _CONSTRUCTS.items():
        if found := re.search(pattern, code):
            line = first_line + code.count("\n", 0, found.start())
            raise Unavailable(f"{file}:{line}: the emulator cannot run {what}; {_NEXT_STEP}")


def require_known_builtins(errors: str) -> None:
    """Blame the emulator, and not the user's file, if the compiler does not know a reserved name."""
    if found := _UNKNOWN_BUILTIN.search(errors.partition("\n")[0]):
        raise Unavailable(f"the emulator has no {found[1] or found[2]}; {_NEXT_STEP}")
    if found := re.search(
        r"error: '?((?:cuda|cub|thrust|cutlass|cute|torch|ATen|c10)/\S+?)'?(?:: No such| file not)", errors
    ):
        raise Unavailable(f"the emulator has no header {found[1]}; {_NEXT_STEP}")
