"""Runs a recorded launch for the mock driver, which calls back into the Python that has loaded it."""

import ctypes
import functools
from pathlib import Path

import numpy as np

from harness.backends.emulator.build import Tool, build_interpreter
from harness.backends.emulator.library import PtxLibrary
from harness.model.plan import Entry, Pass
from harness.model.source import Source
from harness.toolchain.cxx import find_cxx
from harness.toolchain.ptx import module_in, offsets_of

prepared = {}


@functools.cache
def library(path):
    return PtxLibrary(Source(path), build_interpreter(find_cxx(), Tool()), path)


def prepare(number, file, name, addresses, grid, block, cluster, shared_bytes):
    """Copies the arguments, as the driver does when a launch is queued."""
    function = module_in(Path(file)).functions[name]
    offsets, end = offsets_of(function.parameters)
    packed = bytearray(end + -end % 8)
    pointers = (ctypes.c_void_p * len(offsets)).from_address(addresses)
    for offset, pointer, parameter in zip(offsets, pointers, function.parameters, strict=True):
        packed[offset : offset + parameter.nbytes] = ctypes.string_at(pointer, parameter.nbytes)
    source = library(Path(file)).entry(name).source
    entry = Entry(source, name, block[:2], (1, 1), shared_bytes, block_depth=block[2], cluster=cluster)
    prepared[number] = Pass(entry, grid, tuple(np.frombuffer(packed, np.uint64)))


def run(number):
    step = prepared[number]
    library(step.entry.source.path).run(step, {})
