"""A tensor map as an argument of a plan. It stays a description until the launch, when its address is known."""

import numpy as np

from harness.model.plan import Argument, Pointer
from harness.model.problem import Layout, Operand

MARK = 0x70616D2D726F736E  # as in tensor_map.h
ALIGNMENT = 16  # bytes, of the matrix and of each stored row

_SWIZZLES = {32: 1, 64: 2, 128: 3}  # CUtensorMapSwizzle, by the bytes of a box's row
_L2_PROMOTION_128_BYTES = 2


def _as_stored(layout: Layout) -> Layout:
    return layout if layout.col_stride == 1 else layout.transposed()


def has_aligned_rows(operand: Operand) -> bool:
    return _as_stored(operand.layout).row_stride * operand.element.itemsize % ALIGNMENT == 0


def has_whole_chunks(operand: Operand) -> bool:
    """Say whether each stored row also ends on a multiple of ALIGNMENT."""
    return _as_stored(operand.layout).cols * operand.element.itemsize % ALIGNMENT == 0


def tensor_map(buffer: str, operand: Operand, box_rows: int, box_cols: int) -> Argument:
    """Make a struct TensorMap of tensor_map.h, for boxes of the matrix as it is stored, with swizzled rows.

    Tensor maps must be a kernel's first parameters.
    """
    layout, element = _as_stored(operand.layout), operand.element
    facts = (element.tensor_map_type, element.itemsize, 2, 0, _SWIZZLES[box_cols * element.itemsize])
    return (
        np.uint64(MARK),
        Pointer(buffer),
        *np.array([layout.row_stride * element.itemsize, 0, 0, 0], np.uint64),
        *np.array([layout.cols - 1, layout.rows - 1, 0, 0, 0], np.uint32),
        *np.array([box_cols, box_rows, 0, 0, 0], np.uint16),
        *np.array([1, 1, 0, 0, 0, *facts, _L2_PROMOTION_128_BYTES, 0], np.uint8),
        *np.zeros(4, np.uint64),  # up to a CUtensorMap's 128 bytes
    )
