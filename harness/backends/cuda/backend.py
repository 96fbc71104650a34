"""Opens a GPU, or says what is missing. The modules beside this one need the driver merely to be imported."""

import ctypes
import importlib
import os

from harness.backends import Target
from harness.backends.protocol import Backend
from harness.errors import Unavailable

HOW_TO_GET = "`pip install 'gemm-ladder[cuda]'` (PyCUDA builds from source, and needs nvcc on PATH)"


def require_driver() -> None:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        raise Unavailable("no NVIDIA driver was found") from None
    if status := driver.cuInit(0):
        raise Unavailable(f"the NVIDIA driver finds no usable GPU (CUDA error {status})")


def create(target: Target) -> Backend:
    require_driver()
    try:
        module = importlib.import_module("harness.backends.cuda.gpu")
    except ImportError as error:
        raise Unavailable(f"there is a GPU, but {error.name or error} cannot be imported: {HOW_TO_GET}") from None
    backend: Backend = module.Gpu(target)
    return backend
