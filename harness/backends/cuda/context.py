"""Runs plans in the caller's own CUDA context and stream. It needs nvcc and cuda-bindings, and no PyCUDA."""

import functools
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from cuda.bindings import driver

from harness.backends.cuda.launches import Launches
from harness.errors import BadInput, KernelError, Unavailable
from harness.library.product import Product
from harness.model.device import Device
from harness.model.plan import Entry
from harness.model.source import CompilerOptions, Source
from harness.toolchain.nvcc import compile_offline

PLANS_KEPT = 1024
POOL_KEEPS = 2**30  # bytes of free scratch memory that are not given back to the driver
THREAD_STREAM = 2  # CU_STREAM_PER_THREAD


def checked(returned: tuple[Any, ...]) -> Any:
    """cuda-bindings returns a status, then the results. Gives the first of those."""
    if returned[0] == driver.CUresult.CUDA_SUCCESS:
        return returned[1] if len(returned) > 1 else None
    if returned[0] == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise Unavailable("the GPU is out of memory")
    raise KernelError(f"the CUDA driver reports {returned[0].name}")


def _describe(card: Any) -> Device:
    def attribute(name: str) -> int:
        which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(checked(driver.cuDeviceGetAttribute(which, card)))

    return Device(
        "cuda",
        checked(driver.cuDeviceGetName(256, card)).partition(b"\0")[0].decode(),
        checked(driver.cuDeviceTotalMem(card)),
        arch=10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR"),
        processors=attribute("MULTIPROCESSOR_COUNT"),
        shared_bytes=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
    )


class Context:
    """Holds one context's modules and plans. `with` makes it the calling thread's current one."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self._loading = threading.Lock()
        self._modules: dict[Source, Any] = {}
        self._entries: dict[tuple[Source, str], Entry] = {}
        self._functions: dict[Entry, Any] = {}
        self.prepare = functools.lru_cache(PLANS_KEPT)(self._prepare)
        with self:
            card = checked(driver.cuCtxGetDevice())
            self.ordinal, self.device = int(card), _describe(card)
            self._own_stream = checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value))

    def __enter__(self) -> None:
        checked(driver.cuCtxPushCurrent(self._handle))

    def __exit__(self, *_: object) -> None:
        driver.cuCtxPopCurrent()

    def _load(self, source: Source, name: str) -> Entry:
        if (source, name) in self._entries:
            return self._entries[source, name]
        cubin, _ = compile_offline(source, CompilerOptions(), self.device.arch or 0)  # threads may do this side by side
        with self._loading, self:
            if source not in self._modules:
                self._modules[source] = checked(driver.cuModuleLoadData(cubin.read_bytes()))
            module, declared = self._modules[source], np.empty(Entry.DECLARATION.size, np.uint8)
            address = checked(driver.cuModuleGetGlobal(module, f"{name}_launch".encode()))
            download(declared, int(address), self._own_stream)
            entry = Entry.declared(source, name, declared.tobytes())
            function = checked(driver.cuModuleGetFunction(module, name.encode()))
            if entry.shared_bytes:  # over 48 KB needs asking for
                limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                checked(driver.cuFuncSetAttribute(function, limit, entry.shared_bytes))
            self._functions[entry] = function
            self._entries[source, name] = entry
        return entry

    def _prepare(self, product: Product) -> Launches:
        return Launches(product.plan(self.device, self._load), self._functions)

    def start(self, launches: Launches, addresses: Sequence[int], scratch: int, stream: int) -> None:
        """Queues the passes, and does not wait."""
        with self:
            for shape, extra in launches.at(addresses, scratch):
                checked(driver.cuLaunchKernel(*shape, stream, 0, extra))

    @functools.cached_property
    def _pool(self) -> Any:
        """Our own, since the device's default pool has settings that belong to the caller."""
        properties = driver.CUmemPoolProps()
        properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = self.ordinal
        pool = checked(driver.cuMemPoolCreate(properties))
        threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        checked(driver.cuMemPoolSetAttribute(pool, threshold, driver.cuuint64_t(POOL_KEEPS)))
        return pool

    @contextmanager
    def memory(self, nbytes: int, stream: int) -> Iterator[int]:
        """For the work that the body queues on `stream`. The context must be current."""
        address = int(checked(driver.cuMemAllocFromPoolAsync(nbytes, self._pool, stream))) if nbytes else 0
        try:
            yield address
        finally:
            if address:
                driver.cuMemFreeAsync(address, stream)


def upload(array: np.ndarray, address: int, stream: Any) -> None:
    if array.nbytes:
        checked(driver.cuMemcpyHtoDAsync(address, array.ctypes.data, array.nbytes, stream))


def download(array: np.ndarray, address: int, stream: Any) -> None:
    """Waits for the stream."""
    if array.nbytes:
        checked(driver.cuMemcpyDtoHAsync(array.ctypes.data, address, array.nbytes, stream))
    checked(driver.cuStreamSynchronize(stream))


def device_of(address: int) -> int:
    return int(
        checked(driver.cuPointerGetAttribute(driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address))
    )


@functools.cache
def primary_context(ordinal: int) -> Context:
    """The one that PyTorch and CuPy use."""
    return Context(checked(driver.cuDevicePrimaryCtxRetain(checked(driver.cuDeviceGet(ordinal)))))


@functools.lru_cache(64)
def _context_with(handle: int, identity: int) -> Context:
    """A new context may get the handle of one that was destroyed, but never its identity."""
    return Context(driver.CUcontext(handle))


def current_context() -> Context:
    if not int(handle := checked(driver.cuCtxGetCurrent())):
        raise BadInput("PyCUDA arrays need their context to be current in this thread: push it first")
    return _context_with(int(handle), checked(driver.cuCtxGetId(handle)))
