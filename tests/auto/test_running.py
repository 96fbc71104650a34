"""A call that is planned in compiled code gets the very launches that Python would give it."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_int, c_int64, c_uint64, c_void_p

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.auto.running import Runner
from harness.errors import CompileError
from harness.library.product import Product, scratch_in_one
from harness.library.view import View
from harness.model.device import Device
from harness.model.launches import NativeLaunch, NativeProgram
from harness.model.plan import BUFFERS, Entry, Pass, pack_arguments, strided
from harness.model.problem import Layout

ADDRESSES = {name: (index + 1) << 44 for index, name in enumerate([*BUFFERS, "scratch"])}


class Recorder:
    """A host that compiles nothing, and keeps each launch's kernel, grid and parameters."""

    device = Device("cuda", "H100", 0, arch=90, processors=132, shared_bytes=227 * 1024)

    def __init__(self):
        self.entries, self.launches = [], []
        self._start = CFUNCTYPE(c_int, POINTER(NativeProgram), POINTER(c_uint64), c_void_p)(self._record)

    def load(self, source, name):
        return Entry(source, name, (1, 1), (1, 1))

    def function(self, entry):
        self.entries.append(entry)
        return len(self.entries)

    def starter(self):
        return ctypes.cast(self._start, c_void_p).value, 0, 0

    def _record(self, program, buffers, stream):
        listed = program[0].launches
        for launch in (NativeLaunch * listed.count).from_address(listed.items):
            block = bytearray(ctypes.string_at(launch.arguments.items, launch.arguments.count))
            for at, buffer, offset in (c_int64 * 3 * launch.patches.count).from_address(launch.patches.items):
                block[at : at + 8] = (buffers[buffer] + offset).to_bytes(8, "little")
            self.launches.append((self.entries[launch.function - 1], tuple(launch.grid), bytes(block)))
        return 0


HOST = Recorder()
RUNNER = Runner(HOST)
sides = st.sampled_from([1, 2, 5, 64, 200, 3000])


@st.composite
def views(draw, members, rows, cols, may_repeat):
    gap = draw(st.sampled_from([0, 0, 3]))
    down, across = draw(st.sampled_from([(cols + gap, 1), (1, rows + gap), (2 * cols, 2)]))
    apart = draw(st.sampled_from([max(rows * down, cols * across), *([0] if may_repeat else [])]))
    return View(0, (members, rows, cols), (4 * apart, 4 * down, 4 * across))


@settings(max_examples=400)
@given(st.sampled_from([1, 1, 6]), sides, sides, sides, st.booleans(), st.data())
def test_the_same_launches(members, m, n, k, has_bias, data):
    matrices = [data.draw(views(members, *each)) for each in ((m, k, True), (k, n, True), (m, n, False))]
    product = Product.on("auto", 0.5, 2.0, [*matrices, *([View(0, (n,), (4,))] if has_bias else [])])
    call = product.native_call()
    if (scratch_bytes := RUNNER.prepare(call)) is None:
        folded = product._folded()
        assert (folded._flipped()._folded() if folded._is_better_flipped() else folded).irregular()
        return
    HOST.launches.clear()
    assert RUNNER.queue(call, list(ADDRESSES.values()), 0) == 0

    plan = product.plan(HOST.device, HOST.load)
    offsets, expected_bytes = scratch_in_one(plan)
    addresses = ADDRESSES | {name: ADDRESSES["scratch"] + offset for name, offset in offsets.items()}
    expected = [(step.entry, step.grid3, pack_arguments(step.arguments, addresses)) for step in plan.passes]
    assert (scratch_bytes, HOST.launches) == (expected_bytes, expected)


def test_a_kernel_that_does_not_load_raises_its_own_error_each_time():
    class Broken(Recorder):
        def load(self, source, name):
            raise CompileError("no such luck")

    runner, square = Runner(Broken()), View(0, (8, 8), (32, 4))
    for _ in range(2):
        with pytest.raises(CompileError, match="no such luck"):
            runner.prepare(Product.on("auto", 1, 0, [square] * 3).native_call())


def test_a_stride_that_has_become_an_array_is_not_packed_as_a_float():
    """torch.compile did that to the NumPy scalars of a plan that it traced."""
    pointer, stride, *rest = strided("A", Layout(8, 2048, 2048, 1))
    step = Pass(None, (1,), ((pointer, stride[...], *rest),))
    with pytest.raises(TypeError, match="ndarray"):
        pack_arguments(step.arguments, ADDRESSES)
