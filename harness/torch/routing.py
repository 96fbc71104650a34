"""Decides, once for each product, whether our kernels take it, and prepares their launches."""

import _thread
import ctypes
import functools
import threading
import warnings
from typing import Any

import numpy as np

from harness.backends.emulator.backend import Emulator
from harness.backends.host_memory import HostBuffer
from harness.kernels.planners import borrow
from harness.library.arrays.on_gpu import cuda
from harness.library.product import BUFFERS, Product, scratch_in_one
from harness.library.view import View
from harness.model.device import Device
from harness.model.source import CompilerOptions
from harness.system.paths import CU
from harness.torch.native import Decide, NativeProduct, NativeRoute, Outcome, Start

ITEMSIZE = 4
LAUNCH_FAILED = 719  # CUDA_ERROR_LAUNCH_FAILED

_kept: list[object] = []  # all that a route points to. The extension may use a route for as long as the process lives


def _views(native: NativeProduct) -> list[View]:
    shapes = ((native.m, native.k), (native.k, native.n), (native.m, native.n))
    views = [
        View(0, (native.members, *shape), tuple(ITEMSIZE * stride for stride in strides))
        for shape, strides in zip(shapes, native.strides, strict=True)
    ]
    return views + ([View(0, (native.n,), (ITEMSIZE,))] if native.has_bias else [])


def product_of(native: NativeProduct) -> Product:
    return Product.on("auto", native.alpha, native.beta, _views(native))


def _is_faster(product: Product, device: Device) -> bool:
    """One that needs copies first is left to PyTorch, which has to make the same."""
    beats_cublas = borrow(CU / "auto" / "cost.py", "beats_cublas")
    product = product.as_planned()
    return product.alpha != 0 and not product.irregular() and beats_cublas(product.problem(), device)


class OnCuda:
    def device(self, ordinal: int) -> Device:
        return cuda().primary_context(ordinal).device

    def route(self, native: NativeProduct) -> NativeRoute:
        from harness.backends.cuda.launches import native_start  # which needs cuda-bindings

        launches = cuda().Launches(cuda().primary_context(native.device), product_of(native))
        _kept.append(launches)
        start = ctypes.cast(native_start(), ctypes.c_void_p)
        return NativeRoute(Outcome.TAKEN, start, launches.program.address, launches.scratch_bytes)


def _host_buffer(address: int, nbytes: int) -> HostBuffer:
    return HostBuffer(np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(address)))


class InEmulator:
    """For tensors on the CPU."""

    @functools.cached_property
    def _emulator(self) -> Emulator:
        return Emulator(CompilerOptions())

    def device(self, ordinal: int) -> Device:
        return self._emulator.device

    def route(self, native: NativeProduct) -> NativeRoute:
        plan, sizes = (
            product_of(native).plan(self._emulator.device, self._emulator.load),
            [view.bounds()[1] for view in _views(native)],
        )
        offsets, scratch_bytes = scratch_in_one(plan)

        def start(program: Any, addresses: Any, stream: Any) -> int:
            buffers = {name: _host_buffer(addresses[0] + at, plan.scratch[name]) for name, at in offsets.items()}
            buffers |= {BUFFERS[index]: _host_buffer(addresses[1 + index], size) for index, size in enumerate(sizes)}
            try:
                self._emulator.launch(plan, buffers)
            except Exception as error:  # none can pass through the extension
                warnings.warn(f"gemm-ladder: {error}", stacklevel=1)
                return LAUNCH_FAILED
            return 0

        _kept.append(callback := Start(start))
        return NativeRoute(Outcome.TAKEN, ctypes.cast(callback, ctypes.c_void_p), None, scratch_bytes)


@functools.cache
def decider(on_cpu: bool, takes_all: bool) -> Any:
    """What the extension calls for a new product, from whichever thread meets it. It cannot raise."""
    runner = InEmulator() if on_cpu else OnCuda()

    def decide(native: Any, route: Any) -> None:
        route[0] = NativeRoute(Outcome.FAILED)
        try:
            if takes_all or _is_faster(product_of(native[0]), runner.device(native[0].device)):
                route[0] = runner.route(native[0])
            else:
                route[0] = NativeRoute(Outcome.SLOWER)
        except KeyboardInterrupt:  # PyTorch computes this call, and the interrupt is raised again after it
            route[0] = NativeRoute(Outcome.INTERRUPTED)
            threading.Timer(0.01, _thread.interrupt_main).start()
        except Exception as error:
            warnings.warn(f"gemm-ladder leaves a product to PyTorch: {error}", stacklevel=1)

    return Decide(decide)
