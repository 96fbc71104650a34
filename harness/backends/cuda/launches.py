"""A launch, packed once, so that starting it only has to write in its buffers' addresses."""

from array import array
from collections.abc import Callable, Mapping
from typing import Any

from harness.model.plan import Pass, lay_out

# cuLaunchKernel's `extra` is a list of these tags, each but the last followed by an address.
_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 0
TENSOR_MAP_MARK, TENSOR_MAP_WORDS = 0x70616D2D726F736E, 16  # as in tensor_map.h


class PackedLaunch:
    """One block of 64-bit words: cuLaunchKernel's `extra` list and the arguments' size, then the arguments.

    A recorded launch starts with a list of its arguments' addresses instead, and the driver lays those out itself.
    """

    def __init__(self, step: Pass, function: Any) -> None:
        self.shape = (function, *step.grid3, *step.entry.block3, step.entry.shared_bytes)
        (packed, pointers), offsets = lay_out(step.arguments), step.entry.parameter_offsets
        self.is_list = bool(offsets)
        first = len(offsets) if offsets else 6
        if offsets:
            self._words, self._own = array("Q", (8 * first + offset for offset in offsets)), range(first)
        else:
            self._words, self._own = (
                array("Q", (_BUFFER_POINTER, 8 * first, _BUFFER_SIZE, 8 * 5, _END, len(packed))),
                range(1, 4, 2),
            )
        self._words.frombytes(packed + bytes(-len(packed) % 8))
        self._pointers = [(first + at // 8, pointer.buffer, pointer.offset) for at, pointer in pointers]
        self._tensor_maps = [
            slice(at, at + TENSOR_MAP_WORDS) for at, word in enumerate(self._words) if word == TENSOR_MAP_MARK
        ]

    def words(self, addresses: Mapping[str, int], encode: Callable[[bytes], bytes]) -> "array[int]":
        """`encode` turns the description of a tensor map into the real one."""
        words = self._words[:]  # each call has its own, so threads need no lock
        start = words.buffer_info()[0]
        for word in self._own:
            words[word] += start
        for word, buffer, offset in self._pointers:
            words[word] = addresses[buffer] + offset
        for place in self._tensor_maps:
            words[place] = array("Q", encode(words[place].tobytes()))
        return words
