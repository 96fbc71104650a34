"""A plan's launches, packed once, so that a call only has to write its addresses into them."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from harness.data.plan import Entry, Pass, Plan, pack_arguments

SCRATCH_ALIGNMENT = 256

# cuLaunchKernel's `extra` is a list of these tags, each but the last followed by an address.
_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 0
_A, _B, _C, _SCRATCH, _ITSELF = range(5)


def _words(packed: bytes) -> "array[int]":
    return array("Q", packed + bytes(-len(packed) % 8))


class Launches:
    """One block of 64-bit words holds, for each pass, its `extra` list, its arguments' size and its arguments."""

    def __init__(self, plan: Plan, functions: Mapping[Entry, Any]) -> None:
        offsets, self.scratch_bytes = dict.fromkeys("ABC", 0), 0
        for name, nbytes in plan.scratch.items():
            offsets[name] = self.scratch_bytes
            self.scratch_bytes += nbytes + -nbytes % SCRATCH_ALIGNMENT
        marked = {
            name: offset + 1 + {"A": _A, "B": _B, "C": _C}.get(name, _SCRATCH) for name, offset in offsets.items()
        }

        self._passes: list[tuple[tuple[Any, ...], int]] = []
        self._words = array("Q")
        self._pointers: list[tuple[int, int]] = []  # a word, and the base that is added to it
        for step in plan.steps:
            assert isinstance(step, Pass), "a rung calls no library routine"
            first, packed = len(self._words), pack_arguments(step.arguments, offsets)
            shape = (functions[step.entry], *step.grid3, *step.entry.block, 1, step.entry.shared_bytes)
            self._passes.append((shape, 8 * first))
            self._words.extend((_BUFFER_POINTER, 8 * (first + 6), _BUFFER_SIZE, 8 * (first + 5), _END, len(packed)))
            self._pointers += [(first + 1, _ITSELF), (first + 3, _ITSELF)]
            # Packed again with marked addresses, the words that differ are the pointers.
            for plain, other in zip(_words(packed), _words(pack_arguments(step.arguments, marked)), strict=True):
                if other != plain:
                    self._pointers.append((len(self._words), other - plain - 1))
                self._words.append(plain)

    def at(self, addresses: Sequence[int], scratch: int) -> Iterator[tuple[tuple[Any, ...], int]]:
        """For each pass, cuLaunchKernel's first eight arguments and its `extra`, which lasts as long as the loop."""
        words = self._words[:]  # each call has its own, so threads need no lock
        bases = (*addresses, scratch, words.buffer_info()[0])
        for word, base in self._pointers:
            words[word] += bases[base]
        for shape, start in self._passes:
            yield shape, bases[_ITSELF] + start
