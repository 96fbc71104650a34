"""One library call, less its addresses: any three layouts, turned into a problem that a rung can solve."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from harness.errors import BadInput
from harness.kernels.catalog import LADDERS, resolve, rungs
from harness.kernels.kernel import Kernel
from harness.model.device import Device
from harness.model.plan import Entry, Plan
from harness.model.problem import Layout, Problem
from harness.model.repack import COPY_KERNEL, renamed, through_copies
from harness.model.source import Source

PLANS_KEPT = 1024


@functools.cache
def rung_named(name: str) -> Kernel:
    known = {kernel.name: kernel for ladder in LADDERS for kernel in rungs(ladder)}
    if name not in known:
        resolve([name])  # for a misspelling, raises with the nearest name
        raise BadInput(f"kernel takes the name of one rung, and '{name}' is not one; `ladder list` shows them")
    return known[name]


def _row_stride(layout: Layout) -> int | None:
    """Its leading dimension, if it is row-major."""
    return layout.row_stride if layout.col_stride == 1 and layout.row_stride >= layout.cols else None


def _stored(layout: Layout) -> tuple[bool, int | None]:
    """Whether it is transposed, and its leading dimension: None if it has none, as with a[::2, ::2] or a[::-1]."""
    if (leading := _row_stride(layout)) is not None:
        return False, leading
    leading = _row_stride(layout.transposed())
    return leading is not None, leading


class Product(NamedTuple):
    """The key under which its plan is kept."""

    kernel: str
    alpha: float
    beta: float
    a: Layout
    b: Layout
    c: Layout
    dtype: str = "float32"
    semiring: str = "plus-times"

    def plan(self, device: Device, load: Callable[[Source, str], Entry]) -> Plan:
        """Its buffers A, B and C start at each array's first element."""
        if _stored(self.c)[0]:  # C' = B' * A'
            flipped = self._replace(a=self.b.transposed(), b=self.a.transposed(), c=self.c.transposed())
            return renamed(flipped.plan(device, load), {"A": "B", "B": "A"})
        kernel = rung_named(self.kernel)
        (trans_a, lda), (trans_b, ldb), (_, ldc) = map(_stored, (self.a, self.b, self.c))
        sizes = (self.c.rows, self.c.cols, self.a.cols)
        problem = Problem(
            *sizes, self.alpha, self.beta, trans_a, trans_b, lda, ldb, ldc, kernel.op, self.dtype, self.semiring
        )
        named = (("A", self.a, lda), ("B", self.b, ldb), ("C", self.c, ldc))
        irregular = {name: layout for name, layout, leading in named if leading is None}
        plan = kernel.plan(problem, device, load)
        if not irregular or not plan.steps:
            return plan
        return through_copies(plan, problem, irregular, load(Source(COPY_KERNEL), "copy_matrix"))
