"""The candidates, and the choice among them for a problem on a card."""

import functools
from ctypes import byref, c_char_p
from dataclasses import dataclass

from harness.auto.costs import Fit, Work, published_fit
from harness.auto.structs import (
    NativeCard,
    NativeChoice,
    NativeChooser,
    NativeCost,
    NativeProblem,
    NativeShape,
    library,
)
from harness.model.device import Device
from harness.model.problem import Problem


@dataclass(frozen=True)
class Candidate:
    """One kernel with one tile. native/candidate.h describes the fields."""

    index: int
    kernel: str
    macros: str
    rows: int
    cols: int
    depth: int
    blocks_per_sm: int
    cluster: int
    tensor_cores: bool
    rate: float

    @property
    def name(self) -> str:
        """The key of its constants in costs.json."""
        return f"{self.kernel} {self.macros}".strip()


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    cut: int  # how K is cut: for most kernels, into so many slices
    microseconds: float  # predicted
    work: Work


@functools.cache
def candidates() -> tuple[Candidate, ...]:
    found: list[Candidate] = []
    kernel, macros, shape = c_char_p(), c_char_p(), NativeShape()
    while library().ladder_describe(len(found), byref(kernel), byref(macros), byref(shape)):
        texts = ((kernel.value or b"").decode(), (macros.value or b"").decode())
        sizes = (shape.rows, shape.cols, shape.depth, shape.blocks_per_sm, shape.cluster)
        found.append(Candidate(len(found), *texts, *sizes, bool(shape.tensor_cores), shape.rate))
    return tuple(found)


def native_problem(problem: Problem) -> NativeProblem:
    of_a, of_b, of_c = (each.batch_stride if problem.batch > 1 else 0 for each in problem.operands.values())
    return NativeProblem(
        problem.batch,
        problem.m,
        problem.n,
        problem.k,
        (problem.a.row_stride, problem.a.col_stride, of_a),
        (problem.b.col_stride, problem.b.row_stride, of_b),
        problem.c.row_stride,
        of_c,
        problem.bias,
        problem.alpha,
        problem.beta,
    )


def native_card(device: Device, fit: Fit) -> NativeCard:
    """Describes the card for the cost model. One with no ceilings, such as the emulator, gets the fitted card's SMs."""
    fitted = {name: rate / fit.processors * device.processors for name, rate in fit.ceilings.items()}
    rates = fitted | dict(device.ceilings)
    return NativeCard(
        device.arch or 0,
        device.processors,
        device.shared_bytes,
        fitted["fp32"] / rates["fp32"],
        fitted["split_mma"] / rates["split_mma"],
        2e-3 / rates["fp32"],
        4e-3 / rates["read"],
    )


def _choice(native: NativeChoice) -> Choice:
    return Choice(candidates()[native.candidate], native.cut, native.microseconds, Work(*native.work))


class Chooser:
    """The cost model for one card."""

    def __init__(self, device: Device, fit: Fit | None = None) -> None:
        fit = fit or published_fit()
        costs = (NativeCost * len(candidates()))(*(NativeCost(*fit.costs[each.name]) for each in candidates()))
        self.native = NativeChooser(native_card(device, fit), tuple(fit.cublas), costs)

    def choices(self, problem: Problem) -> list[Choice]:
        """Lists every candidate that suits the problem, with every cut of K."""
        listing = functools.partial(library().ladder_choices, byref(self.native), byref(native_problem(problem)))
        found = (NativeChoice * listing(None, 0))()
        listing(found, len(found))
        return [_choice(each) for each in found]

    def fastest(self, problem: Problem) -> Choice:
        best = NativeChoice()
        library().ladder_fastest(byref(self.native), byref(native_problem(problem)), byref(best))
        return _choice(best)

    def beats_cublas(self, problem: Problem) -> bool:
        return library().ladder_beats_cublas(byref(self.native), byref(native_problem(problem)))
