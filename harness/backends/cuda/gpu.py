"""One GPU as a back end."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pycuda.driver as cuda
from cuda.bindings import driver

from harness.backends import Target
from harness.backends.cuda import functions, replays, streams
from harness.backends.cuda.calls import checked, driver_errors
from harness.backends.cuda.cublas import MATH_MODES, Cublas
from harness.backends.cuda.memory import DeviceBuffer, address_of
from harness.backends.cuda.modules import Modules
from harness.backends.cuda.sensors import Sensors
from harness.backends.overlap import Slice, Stages, Transfer
from harness.backends.protocol import Buffers
from harness.backends.staging import Staging
from harness.errors import Crash, Unavailable
from harness.kernels.function import ROUTINE, Function, FunctionCall
from harness.model.device import Device
from harness.model.plan import Argument, Call, Entry, Pass, Plan, Pointer, pack_arguments
from harness.model.source import Source
from harness.system.paths import SUPPORT
from harness.toolchain.nvcc import find_nvcc

_MEMORY_KERNELS = Source(SUPPORT / "memory.cu")


def describe(card: Any, free_bytes: int) -> Device:
    major, minor = card.compute_capability()
    return Device(
        "cuda",
        card.name(),
        free_bytes,
        arch=10 * major + minor,
        processors=card.get_attribute(cuda.device_attribute.MULTIPROCESSOR_COUNT),
        shared_bytes=card.get_attribute(cuda.device_attribute.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
        slowest_rate=1e10,
        routines=(*MATH_MODES, ROUTINE),
    )


class Gpu:
    """Makes the device's primary context, which PyTorch and CuPy share, current in the creating thread."""

    def __init__(self, target: Target) -> None:
        cuda.init()
        if not 0 <= target.device < cuda.Device.count():
            raise Unavailable(f"there is no GPU {target.device}; this machine has {cuda.Device.count()}")
        toolkit = find_nvcc().version
        self._number, self._timed_eagerly = target.device, False
        self.card = cuda.Device(target.device)
        self.context = self.card.retain_primary_context()
        self.context.push()
        self.stream = cuda.Stream()
        self._streams = [self.stream]
        self.staging = Staging(self.pinned, self.finish)
        self._sensors = Sensors(self.card.pci_bus_id())
        device = describe(self.card, cuda.mem_get_info()[0])
        self.modules = Modules(target.options, device.arch or 0)
        versions = {"driver": self._sensors.driver_version, "toolkit": toolkit}
        with contextlib.suppress(Unavailable):  # the baseline's own row gives the cause
            versions["cublas"] = self._cublas.version
        self.device = replace(device, versions=versions)

    @functools.cached_property
    def _cublas(self) -> Cublas:
        return Cublas()

    def load(self, source: Source, name: str) -> Entry:
        self.context.push()  # this may be another thread
        try:
            if source.path.suffix == ".py":
                functions.load(Function(source.path, name))
                return Entry(source, name, (1, 1), (1, 1))
            return self.modules.entry(source, name)
        finally:
            self.context.pop()

    @contextmanager
    def allocate(self, nbytes: int) -> Iterator[DeviceBuffer]:
        with driver_errors():
            memory = cuda.mem_alloc(max(nbytes, 4))
        try:
            yield DeviceBuffer(self, int(memory), nbytes)
        finally:
            if not isinstance(sys.exc_info()[1], Crash):  # in a dead context, PyCUDA would only complain
                memory.free()

    @driver_errors()
    def launch(self, plan: Plan, buffers: Buffers, stream: Any = None) -> None:
        addresses = {name: address_of(buffer) for name, buffer in buffers.items()}
        for step in plan.steps:
            if isinstance(step, FunctionCall):
                functions.call(step, addresses, (stream or self.stream).handle, self._number)
            elif isinstance(step, Call):
                self._cublas.run(step, addresses, (stream or self.stream).handle)
            else:
                arguments, entry = pack_arguments(step.arguments, addresses), step.entry
                function = self.modules.function(entry)
                function._launch_kernel(
                    step.grid3, (*entry.block, 1), arguments, entry.shared_bytes, stream or self.stream
                )

    @driver_errors()
    def finish(self) -> None:
        self.context.synchronize()  # a Python function may have used other streams

    @contextmanager
    def record(self, plan: Plan, launches: Sequence[Buffers]) -> Iterator[Callable[[], float]]:
        def launch_all() -> None:
            for buffers in launches:
                self.launch(plan, buffers)

        is_function = any(isinstance(step, FunctionCall) for step in plan.steps)
        graph = replays.capture_if_possible(self, launch_all) if is_function else replays.capture(self, launch_all)
        self._timed_eagerly = graph is None
        if graph is None:
            yield functools.partial(replays.time_eagerly, self, launch_all)
        else:
            with replays.replaying(self, graph) as replay:
                yield replay

    def pinned(self, count: int) -> np.ndarray:
        with driver_errors():
            array: np.ndarray = cuda.pagelocked_empty(max(count, 1), np.float32)
        return array[:count]

    def overlap(self, first: Transfer, slices: Sequence[Slice]) -> Stages:
        self._streams += [cuda.Stream() for _ in range(len(slices) - len(self._streams))]
        return streams.overlap(self.launch, self._streams, first, slices)

    def _over_memory(self, kernel: str, buffers: Buffers, *arguments: Argument) -> None:
        step = Pass(self.load(_MEMORY_KERNELS, kernel), (4 * self.device.processors,), arguments)
        self.launch(Plan((step,)), buffers)

    def _lasting_zeros(self, nbytes: int) -> DeviceBuffer:
        with driver_errors():
            buffer = DeviceBuffer(self, int(checked(driver.cuMemAlloc(nbytes))), nbytes)
        buffer.fill(0)
        return buffer

    @functools.cached_property
    def _flag(self) -> DeviceBuffer:
        return self._lasting_zeros(4)

    @functools.cached_property
    def _larger_than_cache(self) -> DeviceBuffer:
        return self._lasting_zeros(4 * self.card.get_attribute(cuda.device_attribute.L2_CACHE_SIZE))

    def compare(self, a: DeviceBuffer, b: DeviceBuffer) -> bool:
        differs = np.zeros(1, np.uint32)
        self._flag.fill(0)
        arguments = (Pointer("a"), Pointer("b"), np.int64(a.nbytes // 4), Pointer("flag"))
        self._over_memory("compare_words", {"a": a, "b": b, "flag": self._flag}, *arguments)
        self._flag.read(differs)
        return not differs[0]

    def flush_cache(self) -> None:
        zeros = self._larger_than_cache
        self._over_memory("read_zeros", {"zeros": zeros}, Pointer("zeros"), np.int64(zeros.nbytes // 16))

    def settle(self) -> None:
        self._sensors.settle()

    def conditions(self) -> dict[str, Any]:
        return self._sensors.read() | ({"timer": "events"} if self._timed_eagerly else {})

    def close(self) -> None:
        """PyCUDA aborts a process that ends with a context still current."""
        with contextlib.suppress(cuda.Error):
            self.context.pop()
