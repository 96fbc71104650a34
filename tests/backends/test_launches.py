import struct

import numpy as np

from harness.model.plan import Pointer, argument_offsets, pack_arguments
from harness.model.problem import Problem
from harness.model.tensor_map import MARK, tensor_map

ARGUMENTS = (3, Pointer("A", 4), (1, (2.5, Pointer("B"), 3), np.int16(4)), 5)


def test_arguments_lie_as_c_lays_out_a_struct():
    expected = struct.pack("=i4xQ i4x f4xQi4x h6x i", 3, 104, 1, 2.5, 200, 3, 4, 5)
    assert pack_arguments(ARGUMENTS, {"A": 100, "B": 200}) == expected
    assert argument_offsets(ARGUMENTS) == (0, 8, 16, 56)


def test_a_tensor_map_describes_the_matrix_as_it_is_stored():
    operand = Problem(5, 7, 24, trans_b=True, ldb=32, dtype="bfloat16").operands["B"]
    packed = pack_arguments((tensor_map("B", operand, 16, 64),), {"B": 4096})
    sizes, box, facts = (23, 6, 0, 0, 0), (64, 16, 0, 0, 0), (1, 1, 0, 0, 0, 9, 2, 2, 0, 3, 2, 0)
    assert struct.unpack("<6Q5I5H12B38x", packed) == (MARK, 4096, 64, 0, 0, 0, *sizes, *box, *facts)
