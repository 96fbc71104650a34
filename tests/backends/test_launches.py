import ctypes
import struct

import numpy as np
import pytest

from harness.backends.cuda.launches import PackedLaunch
from harness.model.plan import Entry, Pass, Pointer, pack_arguments

ENTRY = Entry(None, "kernel", (32, 8), (1, 1), shared_bytes=64)


@pytest.mark.parametrize(
    "step",
    [
        Pass(ENTRY, (5,), ((Pointer("B", 12), np.int64(-3), 7), 1.5, Pointer("second", 4), 9)),
        Pass(ENTRY, (2, 3), (3, Pointer("first"), Pointer("C"), (1, (2.5, Pointer("A"), 3), np.int16(4)), 5)),
    ],
)
def test_the_driver_is_given_the_arguments_that_the_harness_would_pack(step):
    launch = PackedLaunch(step, "function")
    assert launch.shape == ("function", *step.grid3, 32, 8, 1, 64)
    for base in (2**40, 2**41):
        addresses = {"A": base + 4, "B": base + 8, "C": base + 12, "first": 2 * base, "second": 2 * base + 512}
        extra = launch.words(addresses, encode=None)
        buffer_tag, buffer, size_tag, size, end = extra[:5]
        assert (buffer_tag, size_tag, end) == (1, 2, 0)
        packed = ctypes.string_at(buffer, ctypes.c_uint64.from_address(size).value)
        assert packed == pack_arguments(step.arguments, addresses)


def test_arguments_lie_as_c_lays_out_a_struct():
    arguments = (3, Pointer("A", 4), (1, (2.5, Pointer("B"), 3), np.int16(4)), 5)
    expected = struct.pack("=i4xQ i4x f4xQi4x h6x i", 3, 104, 1, 2.5, 200, 3, 4, 5)
    assert pack_arguments(arguments, {"A": 100, "B": 200}) == expected
