"""Has the driver encode a tensor map that a recorded launcher asked for, once its address is a real one."""

import ctypes
import struct

from cuda.bindings import driver

from harness.backends.cuda.status import checked

_DESCRIPTION = struct.Struct("<8xQ4Q5I5H5B7B")  # TensorMap in tensor_map.h


def encoded(description: bytes) -> bytes:
    address, *numbers, data_type, _, rank, interleave, swizzle, promotion, fill = _DESCRIPTION.unpack_from(description)
    strides, last, box, element_strides = numbers[:4], numbers[4:9], numbers[9:14], numbers[14:]
    tensor_map = checked(
        driver.cuTensorMapEncodeTiled(
            driver.CUtensorMapDataType(data_type),
            rank,
            address,
            [driver.cuuint64_t(size + 1) for size in last[:rank]],
            [driver.cuuint64_t(stride) for stride in strides[: max(rank - 1, 1)]],
            [driver.cuuint32_t(size) for size in box[:rank]],
            [driver.cuuint32_t(stride) for stride in element_strides[:rank]],
            driver.CUtensorMapInterleave(interleave),
            driver.CUtensorMapSwizzle(swizzle),
            driver.CUtensorMapL2promotion(promotion),
            driver.CUtensorMapFloatOOBfill(fill),
        )
    )
    return ctypes.string_at(tensor_map.getPtr(), len(description))
