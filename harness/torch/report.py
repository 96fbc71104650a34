"""Which products were taken, and why the others were not."""

import ctypes
from typing import Any, NamedTuple

from harness.library.torch_extension import Outcome, Tell
from harness.output.table import Column, table

_WHY_NOT = {
    Outcome.SLOWER: "cuBLAS is predicted to be as fast",
    Outcome.FAILED: "no kernel could be prepared; a warning said why",
    Outcome.OTHER_TYPE: "not float32, as under autocast",
    Outcome.TF32: "TF32 is turned on",
    Outcome.UNUSUAL: "empty, without storage, overlapping its output, or not valid",
}


class Calls(NamedTuple):
    """The calls of one product. `sizes` is None if it went to PyTorch unread, or came after the first 1,024."""

    sizes: tuple[int, int, int, int] | None  # batch, M, N and K
    layout: str
    calls: int
    why_not: str  # empty if our kernels took it

    @property
    def multiply_adds(self) -> int:
        batch, m, n, k = self.sizes or (0, 0, 0, 0)
        return self.calls * batch * m * n * k


def listed(operators: ctypes.CDLL) -> list[Calls]:
    """Lists the calls that the extension has counted, with the most work first."""
    found = []

    def tell(native: Any, outcome: int, calls: int) -> None:
        sizes, layout = None, ""
        if native:
            one = native[0]
            sizes = (one.members, one.m, one.n, one.k)
            layout = "".join(
                "N" if cols == 1 or strides[2] == 1 else "T"
                for cols, strides in zip((one.k, one.n), one.strides, strict=False)
            )
            layout += " + bias" if one.has_bias else ""
        found.append(Calls(sizes, layout, calls, _WHY_NOT.get(Outcome(outcome), "")))

    operators.ladder_list(Tell(tell))
    return sorted(found, key=lambda each: (-each.multiply_adds, each.layout, each.why_not))


def _size_text(product: Calls) -> str:
    return "x".join(map(str, product.sizes)).removeprefix("1x") if product.sizes else "others"


def report_text(products: list[Calls]) -> str:
    if not products:
        return "No matrix product was seen."
    columns: list[Column[Calls]] = [
        Column("product", _size_text, "left"),
        Column("layout", lambda each: each.layout, "left"),
        Column("calls", lambda each: f"{each.calls:,}"),
        Column("ran in", lambda each: f"PyTorch: {each.why_not}" if each.why_not else "gemm-ladder", "left"),
    ]
    return table(products, columns)
