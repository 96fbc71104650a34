"""The runs by which each property is tested. Their sizes follow the kernel's tile."""

import itertools
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from harness.model.dtypes import ELEMENT_TYPES
from harness.model.plan import LARGEST_GRID, ceil_div
from harness.model.problem import Operation, Problem
from harness.model.supported import SupportedProblems

Shape = tuple[int, int, int]

ODD = (35, 79, 19)
DEPTH = 64  # a multiple of any usual step along K
LARGEST_TILE = 256
LONG_SIDES = (2**16, 2**15, 2**12, 2**8)
MANY_TILES = (19, 11)  # more than any card has SMs, and primes, so that every grouping of them ends in a ragged group
EMULATED_WORK = 5 * 2**28  # multiply-adds of whole tiles, in one long run: enough for 128 x 128 x 2^16
PAST_SHARED_MEMORY = 48 * 1024 // 4 + 1  # floats
ROW_PADDING = (16, 32, 48)  # elements, of A, B and C. They keep every alignment, and tell the three apart


@dataclass(frozen=True)
class Probe:
    problem: Problem
    data: str = "uniform"  # a kind in harness.checks.probe_runs
    misalign: int = 0
    poison: str = ""  # the matrices that must not be read, and hold NaN. Otherwise, with beta 0, C starts at -0.0
    reverses_blocks: bool = False  # the emulator's checker runs the last block first

    def __str__(self) -> str:
        problem, parts = self.problem, [str(self.problem)]
        parts += [f"{name} {value}" for name in ("lda", "ldb", "ldc") if (value := getattr(problem, name))]
        if (problem.alpha, problem.beta) != (1, 0):
            parts += [f"alpha {problem.alpha:g}", f"beta {problem.beta:g}"]
        if self.data != "uniform":
            parts.append(f"{self.data} data")
        parts += ["last block first"] if self.reverses_blocks else []
        return ", ".join([*parts, "unaligned pointers"] if self.misalign else parts)

    def at(self, shape: Sequence[int]) -> "Probe":
        return replace(self, problem=replace(self.problem, m=shape[0], n=shape[1], k=shape[2]))

    @property
    def may_pass_grid(self) -> bool:
        """With a tile of one line. That is for `large-grid` to judge."""
        return max(self.shape) > LARGEST_GRID[1]

    def padded(self, matrices: str) -> "Probe":
        problem = self.problem
        rows = (
            problem.m if problem.trans_a else problem.k,
            problem.k if problem.trans_b else problem.n,
            problem.m if problem.trans_c else problem.n,
        )
        lda, ldb, ldc = (
            row + more if name in matrices else None for name, row, more in zip("ABC", rows, ROW_PADDING, strict=True)
        )
        return replace(self, problem=replace(problem, lda=lda, ldb=ldb, ldc=ldc))

    @property
    def exact(self) -> "Probe":
        """On data whose sums no precision rounds."""
        if self.data != "uniform":
            return self
        return replace(self, data="signs" if self.problem.element_bytes == 2 else "integer")

    @property
    def shape(self) -> Shape:
        return self.problem.m, self.problem.n, self.problem.k


@dataclass(frozen=True)
class Probes:
    op: Operation
    tile: tuple[int, int]
    supported: SupportedProblems = field(default_factory=SupportedProblems)
    seed: int = 0
    fast_device: bool = False
    as_rung: bool = False  # a rung also takes unaligned pointers and subnormal products
    sizes: tuple[Shape, ...] = ()  # the user's own, in place of all of ours
    tensor_cores: bool = False  # whose products the emulator does many at a time

    def make(self, shapes: Iterable[Shape], alpha: float = 1, beta: float = 0, **how: str | int) -> list[Probe]:
        if self.supported.square:  # a long K would make all three long
            shapes = [(m, n, min(k, max(m, n, DEPTH + 16))) for m, n, k in shapes]
        problems = (
            Problem(m, 1 if self.op == "gemv" else n, k, alpha, beta, op=self.op) for m, n, k in self.sizes or shapes
        )
        taken = (self.supported.in_native_layout(self.supported.nearest(problem)) for problem in problems)
        return [Probe(problem, **how) for problem in dict.fromkeys(taken)]  # type: ignore[arg-type]

    @property
    def dtype(self) -> str:
        return self.supported.dtypes[0] if self.supported.dtypes else "float32"

    @property
    def scalars(self) -> tuple[float, float]:
        """A general alpha and beta. With other matrices than float32, they are the same in any parameter's type."""
        return (0.7, 1.3) if self.dtype == "float32" else (0.75, 1.25)

    @property
    def _tile(self) -> tuple[int, int]:
        return min(self.tile[0], LARGEST_TILE), min(self.tile[1], LARGEST_TILE)

    @property
    def side(self) -> int:
        """Of the least square of whole tiles and whole steps."""
        side = math.lcm(*self._tile, DEPTH)
        return side if side <= 2 * LARGEST_TILE else math.lcm(max(self._tile), 4)

    @property
    def whole(self) -> Shape:
        """What the sizes of `squares` and `rectangles` are multiples of."""
        rows, cols = (side * ceil_div(32, side) for side in self._tile)
        m, n, k = (
            size + -size % step for size, step in zip((rows, cols, DEPTH), self.supported.multiple_of, strict=True)
        )
        return m, n, k

    def squares(self) -> list[Probe]:
        sides = [self.side, 2 * self.side] if self.side <= 128 else [self.side]
        if self.fast_device:
            sides.append(math.lcm(self.side, 512))
        return self.make((side, side, side) for side in sides if side <= 2048)

    def rectangles(self) -> list[Probe]:
        m, n, k = self.whole
        if m * n > LARGEST_TILE**2:
            return self.make([(m, 2 * n, k), (2 * m, n, 2 * k)])
        return self.make([(m, 3 * n, 2 * k), (3 * m, n, k), (2 * m, n, 5 * k), (m, 2 * n, k)])

    def edges(self) -> list[Probe]:
        (rows, cols), draw = self._tile, random.Random(self.seed).randint
        shapes = [ODD, (1, 1, 1), (2, 3, 5), (9, 5, 3), (3, 9, 2), (5, 2, 9), (1, 300, 17), (300, 1, 17), (5, 7, 1031)]
        shapes += [(rows + 1, max(cols - 1, 1), 33), (max(rows - 1, 1), cols + 1, 63), (2 * rows + 1, 2 * cols + 3, 65)]
        shapes += [(rows + 4, cols + 4, 36), (rows, cols, 67), (rows, cols + 2, 64), (max(rows - 1, 1), cols, 64)]
        shapes += [(draw(1, 2 * rows + 30), draw(1, 2 * cols + 30), draw(1, 100)) for _ in range(4)]
        shapes += [(rows + 1, 1, k) for k in (1, 4, 1024, 2052, 4099) if self.op == "gemv"]
        shapes += [(1023, 1025, 1021), (1028, 772, 260)] if self.fast_device else []
        return self.make(shapes) + (self.make([(rows, cols, DEPTH)], 1, 1.3, misalign=1) if self.as_rung else [])

    def cut_tiles(self) -> list[Shape]:
        """Three of `edges`: odd, just past a tile, and the same with aligned rows."""
        rows, cols = self._tile
        return [probe.shape for probe in self.make([ODD, (rows + 1, max(cols - 1, 1), 33), (rows + 4, cols + 4, 36)])]

    def empty(self) -> list[Probe]:
        if self.supported.square or self.supported.multiple_of != (1, 1, 1):
            return []
        return self.make([(*ODD[:2], 0)], *self.scalars) + self.make([(*self._tile, 0)])

    def work(self, probe: Probe) -> int:
        """The multiply-adds of whole tiles."""
        (rows, cols), (m, n, k) = self._tile, probe.shape
        return ceil_div(m, rows) * rows * ceil_div(n, cols) * cols * max(k, 16)

    def long(self, steps: Shape) -> list[Probe]:
        """Thin shapes, as long as the device finishes them in seconds. Their sizes are multiples of `steps`."""
        rows, cols = self._tile

        def longest(shapes: Iterable[Shape]) -> list[Probe]:
            rounded = [(m + -m % steps[0], n + -n % steps[1], k + -k % steps[2]) for m, n, k in shapes]
            probes = self.make(
                rounded,
                data="sparse" if ELEMENT_TYPES[self.dtype].is_half or self.supported.precision == "fp16" else "integer",
            )
            most = 2**33 if self.fast_device else EMULATED_WORK * (2 if self.tensor_cores else 1)
            return [probe for probe in probes if self.work(probe) <= most][:1]

        down, across = MANY_TILES
        probes = longest((count * rows - 1, other * cols, 8) for count, other in ((down, across), (13, 11), (11, 3)))
        if not self.supported.square:
            probes += longest((side + rows + 1, 3, 5) for side in LONG_SIDES)
            probes += longest((3, side + cols + 1, 5) for side in LONG_SIDES) if self.op == "gemm" else []
            takes_any_k = steps[2] == self.supported.multiple_of[2] == 1
            past = DEPTH + 1 if takes_any_k else 2 * DEPTH  # so that one run serves every step along K
            probes += longest((2, 3, side + past) for side in LONG_SIDES)
        return list(dict.fromkeys(probes))

    def _every_pair(self, shapes: Sequence[Shape]) -> list[Probe]:
        """Of alpha and beta, on the cheapest shape; a few on the others."""
        (alpha, beta), tiny = self.scalars, 2.0**-12 if self.dtype == "float16" else 2.0**-30
        few = [probe for pair in ((alpha, beta), (-2, 0), (1, 1), (0, -0.5)) for probe in self.make(shapes, *pair)]
        cheapest = min(few[: len(shapes)], key=self.work).shape
        pairs = itertools.product((alpha, 1, -1, tiny, 0), (beta, 1, -1, tiny, 0))
        return list(dict.fromkeys(few + [probe for pair in pairs for probe in self.make([cheapest], *pair)]))

    def on(self, name: str, shapes: Sequence[Shape]) -> list[Probe]:
        """For a property that is not about sizes. The kernel is known to be right on `shapes`."""
        has_alpha, has_beta = self.supported.has_alpha, self.supported.has_beta
        if name == "scalars" and (has_alpha or has_beta):
            return self._every_pair(shapes)
        if name == "padded-rows" and self.supported.leading:
            return [probe.padded(self.supported.leading) for probe in self.make(shapes)]
        if name == "beta-zero":
            return self.make(shapes, poison="C") + self.make(shapes[:1], self.scalars[0], poison="C")
        if name == "alpha-zero" and has_alpha:
            return self.make(shapes, 0, self.scalars[1], poison="AB")
        if name == "empty":
            return self.empty()
        if name == "precision":
            return self.make(shapes[:1] if self.supported.square else [shapes[0], (*shapes[0][:2], 16 * DEPTH)])
        if name == "range":
            kinds = ["positive", "negative", *([] if self.dtype == "float16" else ["large", "small"])]
            kinds += ["tiny"] if self.as_rung else []
            return [probe for kind in kinds for probe in self.make(shapes[:2], data=kind)]
        if name == "non-finite":
            return self.make(shapes, *self.scalars, data="non-finite") + self.make(shapes[:2], data="zero-meets-inf")
        return []

    def watched(self) -> list[Probe]:
        """For a sanitizer, which is slow: few, odd, and small first. The deepest refills every stage of a pipeline."""
        rows, cols = self._tile
        shapes = [
            (1, 1, 1),
            ODD,
            (rows + 4, cols + 4, 36),
            (rows + 1, cols + 3, 33),
            (5, 3, 4099 if self.op == "gemv" else 9),
        ]
        probes = self.make(shapes, *self.scalars) + self.make(
            [(max(rows - 1, 1), cols, DEPTH), (rows, cols, 5 * DEPTH)], poison="C"
        )
        probes += self.make([(rows, cols, 32)], 1, 1.3, misalign=1) if self.as_rung else []
        if min(rows, cols) <= 4 and rows * cols <= 1024:  # such a kernel may keep whole lines in shared memory
            probes += self.make([(1, 1, PAST_SHARED_MEMORY)])
        reversed_blocks = [replace(probe, reverses_blocks=True) for probe in self.make([ODD], *self.scalars)[:1]]
        return list(dict.fromkeys(probes + self.empty()[:1] + reversed_blocks))


def smaller(probe: Probe, axis: int, step: int, tile: int) -> Iterator[Probe]:
    """The probe with one size cut, smallest first."""
    size = probe.shape[axis]
    candidates = {*(step * count for count in (1, 2, 3, 4, 5, 9, 17)), tile, tile + step, size // 2 // step * step}
    for candidate in sorted(candidates):
        if 0 < candidate < size and candidate % step == 0:
            yield probe.at([candidate if i == axis else other for i, other in enumerate(probe.shape)])
