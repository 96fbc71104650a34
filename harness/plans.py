"""All that a plan file needs. documents/reference/plans.md describes it."""

from harness.kernels.declaration import read_declaration
from harness.kernels.planners import borrow
from harness.model.device import Device
from harness.model.plan import (
    Entry,
    EntryFinder,
    Macros,
    Pass,
    Plan,
    Pointer,
    ceil_div,
    epilogue,
    one_block_a_tile,
    operands,
    output,
    strided,
)
from harness.model.problem import Layout, Problem
from harness.model.repack import renamed, with_aligned_copies, with_packed_copies
from harness.model.tensor_map import tensor_map
from harness.system.paths import CU, SUPPORT

__all__ = [
    "CU",
    "SUPPORT",
    "Device",
    "Entry",
    "EntryFinder",
    "Layout",
    "Macros",
    "Pass",
    "Plan",
    "Pointer",
    "Problem",
    "borrow",
    "ceil_div",
    "epilogue",
    "one_block_a_tile",
    "operands",
    "output",
    "read_declaration",
    "renamed",
    "strided",
    "tensor_map",
    "with_aligned_copies",
    "with_packed_copies",
]
