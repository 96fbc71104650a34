"""The choice suits the shape and the card, and depends on nothing else."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.auto.chooser import Chooser, candidates
from harness.auto.costs import published_fit
from harness.auto.planning import plan_of
from harness.backends.cuda.ceilings import ceilings_for_plans
from harness.errors import BadInput
from harness.model.device import Device
from harness.model.plan import Entry
from harness.model.problem import Problem
from tests.cu.planners import suited

H100 = Device("cuda", "H100", 0, arch=90, processors=132, shared_bytes=227 * 1024)


def uncompiled(name, file, **macros):
    return Entry(None, name, (1, 1), (1, 1))


@pytest.mark.parametrize(
    ("shape", "arch", "kernel", "is_cut"),
    [
        ((1, 5000, 3000), 90, "thin", False),
        ((1, 1000, 400_000), 90, "thin", True),
        ((2401, 7001, 27), 90, "shallow", False),
        ((12, 4000, 3000), 90, "direct", False),
        ((200, 200, 200), 90, "direct", False),
        ((100, 5000, 3000), 90, "one_pass", True),
        ((256, 256, 65536), 90, "one_pass", True),
        ((65536, 256, 256), 90, "one_pass", False),
        ((5000, 5000, 3000), 90, "split_fp16_wgmma", False),
        ((5000, 5000, 3000), 80, "split_fp16_mma", False),
        ((5000, 5000, 3000), 75, "tiled", False),
        ((128, 128, 65536), 75, "tiled", True),
        ((4096, 16, 4096), 75, "tiled", True),
    ],
)
def test_the_choice(shape, arch, kernel, is_cut):
    choice = Chooser(replace(H100, arch=arch)).fastest(Problem(*shape))
    assert (choice.candidate.kernel, choice.cut > 1) == (kernel, is_cut)


def test_the_choice_follows_the_cards_ceilings_and_not_its_name():
    problem = Problem(5000, 5000, 3000)
    slow_tensor_cores = replace(H100, arch=103, ceilings={"fp32": 66e3, "read": 3100, "split_mma": 44e3})
    fast_ones = replace(slow_tensor_cores, ceilings={"fp32": 66e3, "read": 3100, "split_mma": 210e3})
    assert not Chooser(slow_tensor_cores).fastest(problem).candidate.tensor_cores
    assert Chooser(fast_ones).fastest(problem).candidate.kernel == "split_fp16_mma"


def test_the_costs_are_those_of_the_candidates():
    assert sorted(one.name for one in candidates()) == sorted(published_fit().costs)


def test_an_older_card_gets_no_clusters():
    assert {one.cluster for one in suited(Problem(300, 200, 3000), replace(H100, arch=89))} == {1}


def test_strides_past_an_int_avoid_the_kernels_with_int_offsets():
    assert "direct" not in {one.kernel for one in suited(Problem(64, 64, 640, lda=2**26), H100)}


@pytest.mark.parametrize("shape", [(600_000, 512, 512), (512, 600_000, 512), (512, 512, 300_000)], ids=str)
def test_a_lopsided_product_has_bounded_scratch_and_each_chunk_its_own_part(shape):
    problem = Problem(*shape, bias=True)
    rung = next(one for one in candidates() if one.kernel == "split_fp16_wgmma")
    plan = plan_of(rung, 1, problem, H100, uncompiled)
    assert plan.scratch_bytes < 2**29 * 1.01
    starts = [
        {each.buffer: each.offset // 4 for each in step.arguments if hasattr(each, "buffer")}
        for step in plan.passes
        if step.entry.name == "matMult"
    ]
    length = -(-max(shape) // 768) * 256
    strides = [{"A": 512, "C": 512}, {"B": 1, "C": 1, "bias": 1}, {"A": 1, "B": 512}][shape.index(max(shape))]
    assert [[chunk.get(name) for name in ("A", "B", "C", "bias")] for chunk in starts] == [
        [number * length * strides.get(name, 0) for name in "ABC"]
        + [None if number and shape[2] > 512 else number * length * strides.get("bias", 0)]
        for number in range(3)
    ]


def test_the_cost_model_takes_what_it_can_win():
    t4 = Device("cuda", "T4", 0, 75, 40, 64 * 1024, ceilings={"fp32": 8000, "read": 280})
    assert Chooser(H100).beats_cublas(Problem(8192, 768, 768))
    assert Chooser(H100).beats_cublas(Problem(8, 8, 8, batch=100_000))
    assert not Chooser(t4).beats_cublas(Problem(8192, 768, 768))
    assert not Chooser(H100).beats_cublas(Problem(1, 16384, 16384))
    assert not Chooser(H100.as_arch(75)).beats_cublas(Problem(8192, 8192, 8192)), "on the CUDA cores the two are level"


sides = st.integers(0, 20).flatmap(lambda bits: st.integers(1, 2**bits))


@given(sides, sides, sides, st.sampled_from([2, 114, 132]))
def test_stream_k_asks_for_no_more_blocks_than_there_are_sms(m, n, k, processors):
    """The schedule counts on that."""
    problem, card = Problem(m, n, k), replace(H100, processors=processors)
    for choice in Chooser(card).choices(problem):
        plan = plan_of(choice.candidate, choice.cut, problem, card, uncompiled)
        assert all(1 <= step.grid[0] <= processors for step in plan.passes if step.entry.name == "one_pass")
        assert choice.microseconds > 0


def test_a_cards_ceilings_follow_from_what_it_is(monkeypatch):
    h200 = {
        "MULTIPROCESSOR_COUNT": 132,
        "CLOCK_RATE": 1_980_000,
        "MEMORY_CLOCK_RATE": 3_201_000,
        "GLOBAL_MEMORY_BUS_WIDTH": 6016,
    }.__getitem__
    rates = ceilings_for_plans("NVIDIA H200", 90, h200)
    assert rates == pytest.approx({"fp32": 66_900, "read": 4330, "split_mma": 214_000}, rel=0.01)
    geforce = ceilings_for_plans("NVIDIA GeForce RTX 4090", 89, h200)
    assert 3 * geforce["split_mma"] == pytest.approx(2 * geforce["fp32"])
    monkeypatch.setenv("LADDER_CEILINGS", "3,2,1")
    assert ceilings_for_plans("NVIDIA H200", 90, h200) == {"fp32": 3, "read": 2, "split_mma": 1}
    monkeypatch.setenv("LADDER_CEILINGS", "3,2")
    with pytest.raises(BadInput, match="three positive rates"):
        ceilings_for_plans("NVIDIA H200", 90, h200)
