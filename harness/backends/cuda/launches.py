"""A plan's launches, packed once, so that a call only has to write its addresses into them."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from harness.model.plan import Entry, Pass, Plan, lay_out

SCRATCH_ALIGNMENT = 256

# cuLaunchKernel's `extra` is a list of these tags, each but the last followed by an address.
_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 0
_A, _B, _C, _SCRATCH, _ITSELF = range(5)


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
            packed, pointers = lay_out(step.arguments)
            extra = len(self._words)
            size, arguments = extra + 5, extra + 6
            self._words.extend((_BUFFER_POINTER, 8 * arguments, _BUFFER_SIZE, 8 * size, _END, len(packed)))
            self._words.frombytes(packed + bytes(-len(packed) % 8))
            self._addresses += [(extra + 1, _ITSELF), (extra + 3, _ITSELF)]
            for at, pointer in pointers:
                word, (base, offset) = arguments + at // 8, places[pointer.buffer]
                self._words[word] = offset + pointer.offset
                self._addresses.append((word, base))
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
