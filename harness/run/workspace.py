"""The device buffers of one run, with poisoned bands between them."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from harness.backends.protocol import Backend, Buffer, Buffers
from harness.model.plan import Plan
from harness.model.problem import Problem
from harness.model.settings import RunSettings
from harness.verify.inputs import POISON, Inputs

BAND_BYTES = 16384


def buffer_sizes(problem: Problem, plan: Plan, settings: RunSettings, launches: int) -> dict[tuple[str, int], int]:
    """Bytes by (name, copy). Copy -1 is an original that no kernel is given."""
    copies = {name: 1 if settings.warm else launches for name in "ABC"}
    if problem.beta:  # each launch must start from the same C
        copies["C"] = launches
    sizes = {
        (name, copy): problem.element_bytes * layout.span
        for name, layout in problem.layouts.items()
        for copy in range(0 if name == "C" and not problem.beta else -1, copies[name])
    }
    return sizes | {(name, 0): nbytes + -nbytes % 4 for name, nbytes in plan.scratch.items()}


class Workspace:
    def __init__(self, arena: Buffer, places: dict[tuple[str, int], tuple[int, int]], inputs: Inputs, launches: int):
        self._arena, self._places, self._inputs = arena, places, inputs
        self._buffers = {key: arena.slice(*place) for key, place in places.items()}
        self.launches: list[Buffers] = [
            {
                name: self._buffers.get((name, launch), buffer)
                for (name, copy), buffer in self._buffers.items()
                if not copy
            }
            for launch in range(launches)
        ]
        arena.fill(POISON)
        for name, array in inputs.storage.items():
            self._buffers[name, -1].write(array)
            for buffer in self._copies(name):
                buffer.copy_from(self._buffers[name, -1])

    def _copies(self, name: str) -> list[Buffer]:
        keys = ((name, launch) for launch in range(len(self.launches)))
        return [self._buffers[key] for key in keys if key in self._buffers]

    def keep_launches(self, count: int) -> None:
        """The buffers of later launches are no longer reset or judged."""
        del self.launches[count:]

    def reset_outputs(self) -> None:
        """Restores C, or poisons it where beta is 0."""
        for buffer in self._copies("C"):
            if ("C", -1) in self._buffers:
                buffer.copy_from(self._buffers["C", -1])
            else:
                buffer.fill(POISON)

    def distinct_outputs(self) -> Iterator[np.ndarray]:
        """C's storage from the first launch, and from any other that wrote different bits."""
        first, *others = self._copies("C")
        for buffer in [first, *(other for other in others if not other.equals(first))]:
            storage = np.empty(self._inputs.problem.c.span, self._inputs.problem.dtype)
            buffer.read(storage)
            yield storage

    def trespass(self) -> str:
        """What was written that should not have been, outside C's own storage."""
        for name in "AB":
            if not all(buffer.equals(self._buffers[name, -1]) for buffer in self._copies(name)):
                return f"the kernel overwrote its input {name}"
        band = np.empty(BAND_BYTES // 4, np.uint32)
        for (name, _), (offset, nbytes) in self._places.items():
            for start in (offset + nbytes, offset - BAND_BYTES):
                self._arena.slice(start, BAND_BYTES).read(band)
                if len(written := np.flatnonzero(band != POISON)):
                    side, word = ("past the end", written[0]) if start > offset else ("before the start", written[-1])
                    element = (start - offset + 4 * word) // self._inputs.problem.element_bytes
                    return f"the kernel wrote {side} of {name}, at element {element:,}"
        return ""


def gap_fault(problem: Problem, storage: np.ndarray) -> str:
    """Whether anything was written between the rows of a C with a leading dimension."""
    layout = problem.c
    if layout.is_packed:
        return ""
    gaps = storage[: (layout.rows - 1) * layout.row_stride].reshape(-1, layout.row_stride)[:, layout.cols :]
    return "the kernel wrote between the rows of C" if (gaps.view(np.uint32) != POISON).any() else ""


@contextmanager
def workspace(
    backend: Backend, inputs: Inputs, plan: Plan, settings: RunSettings, launches: int
) -> Iterator[Workspace]:
    shift = inputs.problem.element_bytes * settings.misalign if backend.device.takes_unaligned else 0
    places, end = {}, 0
    for (name, copy), nbytes in buffer_sizes(inputs.problem, plan, settings, launches).items():
        offset = end + -end % backend.device.alignment + BAND_BYTES + (0 if name in plan.scratch else shift)
        places[name, copy], end = (offset, nbytes), offset + nbytes + BAND_BYTES
    with backend.allocate(end) as arena:
        yield Workspace(arena, places, inputs, launches)
