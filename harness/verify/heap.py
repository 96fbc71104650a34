"""Keeps freed host memory for the next problem.

glibc returns each large array to the system, and the next one is faulted in page by page. Over many shapes that takes
longer than drawing the numbers does.
"""

import ctypes
import functools
import platform

import psutil

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # malloc.h
_KEEP = {_M_TRIM_THRESHOLD: -1, _M_MMAP_MAX: 0}
_RETURN = {_M_TRIM_THRESHOLD: 2**26, _M_MMAP_MAX: 65536}

HEADROOM = 8  # a heap that never shrinks has holes, so it is only for problems this many times under the free memory


@functools.cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def expect_arrays(nbytes: int) -> None:
    """Call before allocating a problem's matrices. The setting holds for the whole process."""
    if (glibc := _glibc()) is None:
        return
    roomy = HEADROOM * nbytes < psutil.virtual_memory().available
    for option, value in (_KEEP if roomy else _RETURN).items():
        glibc.mallopt(option, value)
    if not roomy:
        glibc.malloc_trim(0)
