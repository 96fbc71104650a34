"""Builds cu/native/torch_operators.cpp against the installed PyTorch, and mirrors its structs.

It is loaded with ctypes and has no Python binding, so its build needs neither Python's headers nor CUDA's.
"""

import ctypes
import enum
import functools
import sys
from ctypes import CFUNCTYPE, POINTER, c_bool, c_float, c_int, c_int64, c_uint64, c_void_p
from pathlib import Path

import torch

from harness.errors import CompileError, Unavailable
from harness.system.paths import CU, cache_folder
from harness.toolchain.cache import cached_file
from harness.toolchain.cxx import find_cxx

SOURCE = CU / "native" / "torch_operators.cpp"
OLDEST_TORCH = "2.10"


class Outcome(enum.IntEnum):
    TAKEN = 0
    SLOWER = 1
    RARE = 2
    FAILED = 3
    OTHER_TYPE = 4
    TF32 = 5
    UNUSUAL = 6
    INTERRUPTED = 7


class NativeProduct(ctypes.Structure):
    _fields_ = (
        *((name, c_int64) for name in ("device", "members", "m", "n", "k")),
        ("strides", c_int64 * 3 * 3),
        ("has_bias", c_int64),
        ("alpha", c_float),
        ("beta", c_float),
    )


class NativeRoute(ctypes.Structure):
    _fields_ = (("outcome", c_int64), ("start", c_void_p), ("program", c_void_p), ("scratch_bytes", c_int64))


Decide = CFUNCTYPE(None, POINTER(NativeProduct), POINTER(NativeRoute))
Tell = CFUNCTYPE(None, POINTER(NativeProduct), c_int64, c_int64)
Start = CFUNCTYPE(c_int, c_void_p, POINTER(c_uint64), c_void_p)


@functools.cache
def operators(on_cpu: bool) -> ctypes.CDLL:
    if torch.__version__ < OLDEST_TORCH:
        raise Unavailable(f"harness.torch needs PyTorch {OLDEST_TORCH} or later, and this is {torch.__version__}")
    home, cxx = Path(torch.__file__).parent, find_cxx()
    flags = ["-std=c++20", "-O2", "-w", "-shared", "-fPIC", f"-DON_CPU={int(on_cpu)}", f"-I{home / 'include'}"]
    flags.append(f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}")
    libraries = [
        f"-L{home / 'lib'}",
        f"-Wl,-rpath,{home / 'lib'}",
        "-lc10",
        "-ltorch_cpu",
        *([] if on_cpu else ["-ltorch_cuda"]),
    ]

    def build(library: Path) -> None:
        print(
            f"gemm-ladder: building its PyTorch extension, once. Each kernel compiles when it is first needed. "
            f"Both are kept in {cache_folder()}",
            file=sys.stderr,
        )
        try:
            cxx.run([*flags, SOURCE, "-o", library, *libraries])
        except CompileError as error:
            raise Unavailable(f"the extension for PyTorch {torch.__version__} {error}") from None

    key: tuple[str | bytes, ...] = (
        cxx.version,
        str(torch.__version__),
        str(torch.version.git_version),
        *flags,
        SOURCE.read_bytes(),
    )
    loaded = ctypes.CDLL(str(cached_file("torch", "operators.so", build, *key)))
    loaded.ladder_enable.argtypes, loaded.ladder_list.argtypes = (Decide, c_bool), (Tell,)
    return loaded
