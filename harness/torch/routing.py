"""What the extension asks of Python: a runner for a device that is new to it, and each kernel when it is first needed.

It asks from whichever thread meets a product, and no exception can pass through it.
"""

import _thread
import functools
import threading
import warnings
from collections.abc import Callable, Hashable
from typing import Any

import torch

from harness.auto.running import Runner
from harness.auto.structs import Load
from harness.library.arrays.on_gpu import cuda
from harness.library.torch_extension import OpenDevice, extension
from harness.torch.emulated import EmulatedHost

_failed: set[Hashable] = set()


def _attempt(what: Hashable, action: Callable[[], object]) -> bool:
    """Runs an action unless it has failed before, so that its products stay with PyTorch and keep their bits."""
    if what in _failed:
        return False
    try:
        action()
    except KeyboardInterrupt:  # PyTorch computes this call, and the interrupt is raised again after it
        threading.Timer(0.01, _thread.interrupt_main).start()
    except Exception as error:
        _failed.add(what)
        warnings.warn(f"gemm-ladder leaves a product to PyTorch: {error}", stacklevel=1)
    else:
        return True
    return False


def _open_device(on_cpu: bool, index: int) -> None:
    def open_it() -> None:
        runner = Runner(EmulatedHost()) if on_cpu else cuda().runner_for(cuda().primary_context(index))
        extension(on_cpu).ladder_set_runner(index, runner.address)

    _attempt((on_cpu, index), open_it)


def _load(runner: int, kernel: Any, launch: int) -> bool:
    return _attempt((runner, bytes(kernel[0])), lambda: Runner.at(runner).load(kernel[0], launch))


@functools.cache
def callbacks(on_cpu: bool) -> tuple[Any, Any]:
    """Makes the callbacks, hidden from torch.compile, which traces every frame below a compiled function."""
    open_device = torch.compiler.disable(lambda index: _open_device(on_cpu, index))
    return OpenDevice(open_device), Load(torch.compiler.disable(_load))
