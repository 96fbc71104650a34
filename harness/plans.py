"""All that a plan file needs. documents/reference/plans.md describes it."""

from harness.kernels.declaration import read_declaration as read_declaration
from harness.kernels.planners import borrow as borrow
from harness.model.device import Device as Device
from harness.model.plan import Entry as Entry
from harness.model.plan import EntryFinder as EntryFinder
from harness.model.plan import Macros as Macros
from harness.model.plan import Pass as Pass
from harness.model.plan import Plan as Plan
from harness.model.plan import Pointer as Pointer
from harness.model.plan import ceil_div as ceil_div
from harness.model.plan import epilogue as epilogue
from harness.model.plan import one_block_a_tile as one_block_a_tile
from harness.model.plan import operands as operands
from harness.model.plan import output as output
from harness.model.plan import strided as strided
from harness.model.problem import Layout as Layout
from harness.model.problem import Problem as Problem
from harness.model.repack import renamed as renamed
from harness.model.repack import with_aligned_copies as with_aligned_copies
from harness.model.repack import with_packed_copies as with_packed_copies
from harness.model.tensor_map import tensor_map as tensor_map
from harness.system.paths import CU as CU
from harness.system.paths import SUPPORT as SUPPORT
