"""A plan's launches, packed once, so that a call only has to write its addresses into them."""

import struct
from array import array
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from harness.data.plan import Argument, Entry, Pass, Plan, Pointer

SCRATCH_ALIGNMENT = 256

# cuLaunchKernel's `extra` is a list of these tags, each but the last followed by an address.
_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 0
_A, _B, _C, _SCRATCH, _ITSELF = range(5)


def _alignment(argument: Argument) -> int:
    if isinstance(argument, tuple):
        return max(map(_alignment, argument))
    return 8 if isinstance(argument, Pointer) else getattr(argument, "itemsize", 4)


def _append(arguments: tuple[Argument, ...], packed: bytearray, pointers: list[tuple[int, Pointer]]) -> None:
    """As `pack_arguments` lays them out, but it leaves the pointers zero and notes the word of each."""
    for argument in arguments:
        alignment = _alignment(argument)
        packed += bytes(-len(packed) % alignment)
        if isinstance(argument, tuple):
            _append(argument, packed, pointers)
            packed += bytes(-len(packed) % alignment)
        elif isinstance(argument, Pointer):
            pointers.append((len(packed) // 8, argument))
            packed += bytes(8)
        elif isinstance(argument, np.generic):
            packed += argument.tobytes()
        else:
            packed += struct.pack("i" if isinstance(argument, int) else "f", argument)


class Launches:
    """One block of 64-bit words holds, for each pass, its `extra` list, its arguments' size and its arguments."""

    def __init__(self, plan: Plan, functions: Mapping[Entry, Any]) -> None:
        places, self.scratch_bytes = {"A": (_A, 0), "B": (_B, 0), "C": (_C, 0)}, 0
        for name, nbytes in plan.scratch.items():
            places[name] = _SCRATCH, self.scratch_bytes
            self.scratch_bytes += nbytes + -nbytes % SCRATCH_ALIGNMENT

        self._passes: list[tuple[tuple[Any, ...], int]] = []
        self._words = array("Q")
        self._addresses: list[tuple[int, int]] = []  # a word, and the base that is added to it
        for step in plan.steps:
            assert isinstance(step, Pass), "a rung calls no library routine"
            pointers: list[tuple[int, Pointer]] = []
            _append(step.arguments, packed := bytearray(), pointers)
            extra = len(self._words)
            size, arguments = extra + 5, extra + 6
            self._words.extend((_BUFFER_POINTER, 8 * arguments, _BUFFER_SIZE, 8 * size, _END, len(packed)))
            self._words.frombytes(packed + bytes(-len(packed) % 8))
            self._addresses += [(extra + 1, _ITSELF), (extra + 3, _ITSELF)]
            for word, pointer in pointers:
                base, offset = places[pointer.buffer]
                self._words[arguments + word] = offset + pointer.offset
                self._addresses.append((arguments + word, base))
            shape = (functions[step.entry], *step.grid3, *step.entry.block, 1, step.entry.shared_bytes)
            self._passes.append((shape, 8 * extra))

    def at(self, addresses: Sequence[int], scratch: int) -> Iterator[tuple[tuple[Any, ...], int]]:
        """For each pass, cuLaunchKernel's first eight arguments and its `extra`, which lasts as long as the loop."""
        words = self._words[:]  # each call has its own, so threads need no lock
        bases = (*addresses, scratch, words.buffer_info()[0])
        for word, base in self._addresses:
            words[word] += bases[base]
        for shape, start in self._passes:
            yield shape, bases[_ITSELF] + start
