"""gemm-ladder: learn, check and speed up GPU matrix multiplication.

The names in `__all__` are the public interface, with `harness.plans` for plan files. Other modules may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from harness.errors import BadInput, KernelError, LadderError, Unavailable

if TYPE_CHECKING:
    from harness.library.gemm import gemm as gemm
    from harness.library.gemm import gemv as gemv

# Imported when first used, so that the command line does not pay for them.
_FUNCTIONS = {
    "gemm": "harness.library.gemm",
    "gemv": "harness.library.gemm",
    "semiring_gemm": "harness.library.semiring_gemm",
    "check": "harness.api.public",
    "bench": "harness.api.public",
}

__all__ = ["BadInput", "KernelError", "LadderError", "Unavailable", *_FUNCTIONS]


def __getattr__(name: str) -> Any:
    if name not in _FUNCTIONS:
        raise AttributeError(f"module 'harness' has no attribute '{name}'")
    globals()[name] = getattr(importlib.import_module(_FUNCTIONS[name]), name)
    return globals()[name]
