"""Reads from a kernel's PTX whether it uses tensor cores, and whether its copies can overlap their products."""

import itertools
import re
from pathlib import Path

from harness.model.plan import Entry
from harness.model.profile import Technique
from harness.toolchain.nvcc import symbol_in
from harness.toolchain.ptx import module_in

_PRODUCT = r"\b(?:wmma\.mma|mma\.sync|wgmma\.mma_async)\b"
_MATRIX_LOAD = r"\bldmatrix\.|\bwmma\.load\.[ab]\."
_RUNS_AHEAD = r"\bcp\.async\.bulk\b|\bcp\.async\.mbarrier\b|\bcp\.async\.wait_group\s+[1-9]"
_EVENT = re.compile(
    rf"(?P<product>{_PRODUCT})|(?P<fetch>\bld\.global\b|\bcp\.async\.c[ag]\b)"
    r"|(?P<landing>\bst\.shared\b|\bcp\.async\.wait_(?:all|group)\b)"
)


def _copies_are_serial(code: str) -> bool:
    """Tell whether, in the text's order, a fetch lands in shared memory and none has a product before its landing."""
    events = [kind for kind, _ in itertools.groupby(found.lastgroup for found in _EVENT.finditer(code))]
    copies = ("fetch", "landing") in itertools.pairwise(events)
    overlaps = ("fetch", "product") in itertools.pairwise(events) or re.search(_RUNS_AHEAD, code)
    return copies and not overlaps


def technique_of(entry: Entry, ptx: Path) -> Technique:
    """Examine the kernel, and any functions of its module that were not inlined."""
    functions, symbol = module_in(ptx).functions, symbol_in(ptx, entry.source, entry.name)
    code = "\n".join(each.body for each in functions.values() if each.name == symbol or not each.is_kernel)
    has_products = bool(re.search(_PRODUCT, code))
    return Technique(has_products, bool(re.search(_MATRIX_LOAD, code)), has_products and _copies_are_serial(code))
