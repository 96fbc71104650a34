"""Tests for a GPU. The modules beside this one need optional packages merely to be imported."""

import ctypes
import os

from harness.errors import Unavailable


def require_driver() -> None:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        raise Unavailable("no NVIDIA driver was found") from None
    if status := driver.cuInit(0):
        raise Unavailable(f"the NVIDIA driver finds no usable GPU (CUDA error {status})")
