"""Turns the extension on and off. It acts on every thread, since PyTorch runs backward passes on threads of its own."""

import atexit
import ctypes
import threading
import warnings
from dataclasses import dataclass, field

import torch

from harness.errors import BadInput, Unavailable
from harness.library.arrays.on_gpu import cuda
from harness.toolchain.nvcc import find_nvcc
from harness.torch.native import operators
from harness.torch.report import Calls, listed, report_text
from harness.torch.routing import decider

_lock = threading.RLock()
_holders: list["Acceleration"] = []  # once for each time that it is enabled


@dataclass(eq=False)
class Acceleration:
    force: bool = False
    backend: str = "cuda"
    _products: list[Calls] = field(default_factory=list, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.backend not in ("cuda", "emulator"):
            raise BadInput(f"backend is 'cuda', or 'emulator' for tensors on the CPU; not {self.backend!r}")

    @property
    def _operators(self) -> ctypes.CDLL:
        return operators(self.backend == "emulator")

    @property
    def is_enabled(self) -> bool:
        return self in _holders

    def enable(self) -> "Acceleration":
        """Without a GPU it warns, and changes nothing."""
        if self.backend == "cuda":
            if not torch.cuda.is_available() or torch.version.cuda is None:
                warnings.warn("gemm-ladder accelerates nothing: PyTorch sees no NVIDIA GPU", stacklevel=2)
                return self
            cuda(), find_nvcc()  # either may be missing, which is better said now than at every product
        with _lock:
            if not _holders:
                self._operators.ladder_enable(decider(self.backend == "emulator", bool(self.force)), bool(self.force))
            elif (_holders[0].force, _holders[0].backend) != (self.force, self.backend):
                raise Unavailable("acceleration is on already, with other arguments")
            _holders.append(self)
        return self

    def disable(self) -> None:
        """PyTorch gets its own kernels back once nothing else has it enabled."""
        with _lock:
            if self.is_enabled:
                self._products = listed(self._operators)
                _holders.remove(self)
                if not _holders:
                    self._operators.ladder_disable()

    def products(self) -> list[Calls]:
        """Those seen since acceleration was turned on, and until this one was disabled."""
        with _lock:
            return listed(self._operators) if self.is_enabled else self._products

    def report(self) -> str:
        """The same, as a table."""
        return report_text(self.products())

    def __enter__(self) -> "Acceleration":
        return self.enable()

    def __exit__(self, *_: object) -> None:
        self.disable()


@atexit.register
def _disable_all() -> None:
    """The extension must not call Python while that shuts down."""
    while _holders:
        _holders[0].disable()
