"""Each kernel that `auto` may choose is right, and the choice suits the shape and the card."""

import itertools
from dataclasses import dataclass, replace

import pytest

from harness.kernels.catalog import resolve
from harness.kernels.planners import Planner, borrow
from harness.model.device import Device
from harness.model.problem import Problem
from harness.system.paths import CU

(AUTO,) = resolve(["auto"])
H100 = Device("cuda", "H100", 0, arch=90, processors=132, shared_bytes=227 * 1024)
candidates, choose, plan_of = (borrow(CU / "gemm" / "auto.py", name) for name in ("candidates", "choose", "plan_of"))


@dataclass(frozen=True)
class Forced(Planner):
    kernel: str
    index: int
    slices: int

    def __call__(self, problem, device, entry):
        listed = [one for one in candidates(problem, device) if one.kernel == self.kernel]
        return plan_of(listed[self.index], self.slices, problem, device, entry)


def forced(kernel, index=0, slices=1):
    return replace(AUTO, planner=Forced(kernel, index, slices), needs={"narrow": "sm_90a"}.get(kernel, "sm_80"))


@pytest.mark.parametrize(
    ("kernel", "index"), [*(("direct", index) for index in range(11)), ("narrow", 0), ("narrow", 1)]
)
def test_every_tile(assert_right, worker, kernel, index):
    problems = [
        Problem(68, 136, 300, 0.7, 1.3),
        Problem(35, 79, 19),
        Problem(5, 9, 0, 1, 1.3),
        Problem(5, 9, 7, 0, 1.3),
    ]
    for slices in (1, 3):
        assert_right(worker, forced(kernel, index, slices), problems)


@pytest.mark.parametrize("index", range(4))
def test_every_thin_tile(assert_right, worker, index):
    problems = [Problem(m, n, k, 0.7, 1.3) for m in (1, 3) for n, k in ((136, 1100), (79, 19))]
    for slices in (1, 9, 70):
        assert_right(worker, forced("thin", index, slices), problems[slices // 70 * 3 :])


@pytest.mark.parametrize(("kernel", "small"), [("direct", 36), ("narrow", 36), ("thin", 4)])
def test_every_layout(assert_right, worker, kernel, small):
    layouts = list(itertools.product((False, True), repeat=2))
    problems = [Problem(132, small, 100, 0.7, 1.3, *flags, lda=136, ldb=104, ldc=37) for flags in layouts[::3]]
    problems += [Problem(small, 132, 100, 0.7, 1.3, *flags, lda=104, ldb=136, ldc=133) for flags in layouts[1:3]]
    for misalign in (0, 1):
        assert_right(worker, forced(kernel, slices=2), problems, misalign=misalign)


def test_shallow_in_every_layout(assert_right, worker):
    layouts = itertools.product((False, True), repeat=2)
    problems = [Problem(35, 131, 19, 0.7, 1.3, *flags, lda=37, ldb=133, ldc=135) for flags in layouts]
    assert_right(worker, forced("shallow"), [*problems, Problem(64, 256, 64), Problem(5, 9, 7, 0, 1.3)])


@pytest.mark.parametrize("kernel", ["direct", "narrow"])
@pytest.mark.parametrize(
    "data", ["wide", "huge-meets-zero", "tiny", "subnormal", "near-max", "non-finite", "lognormal"]
)
def test_hard_data(assert_right, worker, kernel, data):
    assert_right(worker, forced(kernel), [Problem(35, 79, 3), Problem(35, 79, 150)], data=data)


@pytest.mark.parametrize(
    ("shape", "arch", "kernel", "is_sliced"),
    [
        ((1, 5000, 3000), 90, "thin", False),
        ((1, 1000, 400_000), 90, "thin", True),
        ((6000, 8, 24), 90, "direct", False),
        ((2401, 7001, 27), 90, "shallow", False),
        ((12, 4000, 3000), 90, "direct", False),
        ((12, 5000, 3000), 90, "direct", True),
        ((100, 5000, 3000), 90, "narrow", True),
        ((20, 20, 400_000), 90, "direct", True),
        ((200, 200, 200), 90, "direct", False),
        ((5000, 5000, 8), 90, "shallow", False),
        ((5000, 5000, 3000), 90, "split_fp16_wgmma", False),
        ((5000, 5000, 3000), 80, "split_fp16_mma", False),
        ((5000, 5000, 3000), 89, "pipelined", False),
        ((5000, 5000, 3000), 75, "double_buffered", False),
    ],
)
def test_the_choice(shape, arch, kernel, is_sliced):
    candidate, slices = choose(Problem(*shape), replace(H100, arch=arch))
    assert (candidate.kernel, slices > 1) == (kernel, is_sliced)


def test_strides_past_an_int_avoid_the_kernels_with_int_offsets():
    names = {one.kernel for one in candidates(Problem(64, 64, 640, lda=2**26), H100)}
    assert names == {"pipelined", "split_fp16_wgmma"}


@dataclass(frozen=True)
class OnTuring(Planner):
    def __call__(self, problem, device, entry):
        return AUTO.planner(problem, replace(device, arch=75), entry)


def test_a_card_without_tensor_kernels_gets_packed_copies(assert_right, worker):
    assert_right(worker, replace(AUTO, planner=OnTuring()), [Problem(68, 72, 80, 0.7, 1.3, True, True, ldc=75)])
