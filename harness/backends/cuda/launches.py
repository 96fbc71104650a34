"""A launch, packed once, so that starting it only has to write in its buffers' addresses."""

from array import array
from collections.abc import Mapping
from typing import Any

from harness.model.plan import Pass, lay_out

# cuLaunchKernel's `extra` is a list of these tags, each but the last followed by an address.
_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 0
_SIZE, _ARGUMENTS = 5, 6  # the words at which they lie, after that list


class PackedLaunch:
    """One block of 64-bit words holds the `extra` list, the arguments' size and the arguments."""

    def __init__(self, step: Pass, function: Any) -> None:
        self.shape = (function, *step.grid3, *step.entry.block3, step.entry.shared_bytes)
        packed, pointers = lay_out(step.arguments)
        self._words = array("Q", (_BUFFER_POINTER, 0, _BUFFER_SIZE, 0, _END, len(packed)))
        self._words.frombytes(packed + bytes(-len(packed) % 8))
        self._pointers = [(_ARGUMENTS + at // 8, pointer.buffer, pointer.offset) for at, pointer in pointers]

    def extra(self, addresses: Mapping[str, int]) -> "array[int]":
        words = self._words[:]  # each call has its own, so threads need no lock
        start = words.buffer_info()[0]
        words[1], words[3] = start + 8 * _ARGUMENTS, start + 8 * _SIZE
        for word, buffer, offset in self._pointers:
            words[word] = addresses[buffer] + offset
        return words
