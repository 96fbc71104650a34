"""The emulator as a back end: verdicts, never times."""

from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from harness.backends.emulator.build import Tool, build_library
from harness.backends.emulator.library import Library
from harness.backends.host_memory import HostBuffer, OnHost, on_host
from harness.backends.protocol import Buffer, Buffers
from harness.model.device import Device
from harness.model.plan import Entry, Plan
from harness.model.source import CompilerOptions, Source
from harness.toolchain.cxx import find_cxx


class Emulator(OnHost):
    def __init__(self, options: CompilerOptions, tool: Tool | None = None) -> None:
        self.options, self.tool = options, tool or Tool()
        self.cxx = find_cxx(options.ccbin)
        self.libraries: dict[Source, Library] = {}
        self.device = Device(
            "emulator",
            "the CPU emulator",
            psutil.virtual_memory().available,
            processors=4,  # few, so that small problems already make persistent kernels loop
            shared_bytes=227 * 1024,
            timed=False,
            shares_host_memory=True,
            slowest_rate=2e6,
            largest_problem=2**30,
            default_sizes={"gemm": 256, "gemv": 1024},
            versions={"compiler": self.cxx.version},
        )

    def load(self, source: Source, name: str) -> Entry:
        if source not in self.libraries:
            self.libraries[source] = Library(source, build_library(self.cxx, source, self.options, self.tool))
        return self.libraries[source].entry(name)

    @contextmanager
    def allocate(self, nbytes: int) -> Iterator[Buffer]:
        yield HostBuffer.fenced(nbytes)

    def launch(self, plan: Plan, buffers: Buffers) -> None:
        for step in plan.passes:
            self.libraries[step.entry.source].run(step, {name: on_host(buffer) for name, buffer in buffers.items()})
