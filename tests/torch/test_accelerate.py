"""harness.torch, with CPU tensors in the emulator and again on the GPU. `force` sends every product to our kernels."""

import contextlib
import copy
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.testing import assert_close  # noqa: E402

import harness  # noqa: E402
import harness.torch  # noqa: E402


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    torch.manual_seed(0)
    with torch.device(request.param):
        yield request.param


def accelerated(device, force=True):
    return harness.torch.accelerate(force=force, backend="emulator" if device == "cpu" else "cuda")


def taken(acceleration):
    return sum(each.calls for each in acceleration.products() if not each.why_not)


def reasons(acceleration):
    return " ".join(each.why_not for each in acceleration.products())


def network():
    return nn.Sequential(nn.Linear(12, 16), nn.Tanh(), nn.Linear(16, 8))


def derivatives(model, x):
    """The output, its gradient by the input, and the gradients of that by the weights."""
    x = x.to(model[0].weight.dtype).requires_grad_()
    y = torch.einsum("bij,bkj->bik", model(x), model(x))
    (slope,) = torch.autograd.grad(y.square().sum(), x, create_graph=True)
    return y, slope, *torch.autograd.grad(slope.square().sum(), model.parameters())


def test_forward_backward_and_double_backward(device):
    model, x = network(), torch.randn(3, 5, 12)
    with accelerated(device) as acceleration:
        got = derivatives(model, x.clone())
    for ours, exact in zip(got, derivatives(copy.deepcopy(model).double(), x), strict=True):
        assert (ours - exact).norm() < 2e-6 * exact.norm()
    assert taken(acceleration) > 20
    assert not reasons(acceleration).strip()
    assert re.search(r"15x16x12 +NT \+ bias +2 +gemm-ladder", acceleration.report())


def test_torch_func(device):
    model, x = network(), torch.randn(4, 12)
    expected = torch.func.vmap(torch.func.jacrev(model))(x)
    with accelerated(device) as acceleration:
        assert_close(torch.func.vmap(torch.func.jacrev(model))(x), expected)
    assert taken(acceleration)


def test_torch_compile(device):
    model, x = network(), torch.randn(5, 12)
    compiled = torch.compile(model, fullgraph=True, backend="inductor" if device == "cuda" else "aot_eager")
    expected = torch.autograd.grad(model(x).sum(), model.parameters())
    with accelerated(device) as acceleration:
        assert_close(torch.autograd.grad(compiled(x).sum(), model.parameters()), expected)
    assert taken(acceleration) >= 5


@pytest.mark.parametrize("name", ["mm", "addmm", "bmm", "baddbmm"])
def test_pytorchs_own_samples(device, name):
    """As functions, into `out`, and in place."""
    pytest.importorskip("expecttest")
    with torch.device("cpu"):
        from torch.testing._internal.common_methods_invocations import op_db

    operator = next(each for each in op_db if each.name == name and not each.variant_test_name)
    with accelerated(device) as acceleration:
        for sample in operator.sample_inputs(device, torch.float32):
            operands = (sample.input, *sample.args)
            exact = operator(*(each.double() for each in operands), **sample.kwargs)
            results = [
                operator(*operands, **sample.kwargs),
                torch.full(exact.shape[::-1], torch.nan).permute(*reversed(range(exact.ndim))),
            ]
            operator(*operands, **sample.kwargs, out=results[1])
            if operator.inplace_variant and sample.input.shape == exact.shape:
                results.append(operator.inplace_variant(sample.input.clone(), *sample.args, **sample.kwargs))
            for got in results:
                assert_close(got.double(), exact, rtol=1e-5, atol=1e-4)
    assert taken(acceleration) >= 2
    assert "warning" not in reasons(acceleration)


@contextlib.contextmanager
def tf32():
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False


@pytest.mark.parametrize("case", ["float64", "autocast", "TF32", "empty", "small"])
def test_what_is_left_to_pytorch_has_its_bits(device, case):
    a = torch.randn(0 if case == "empty" else 6, 6, dtype=torch.float64 if case == "float64" else torch.float32)
    setting = {"autocast": lambda: torch.autocast(device, torch.bfloat16), "TF32": tf32}.get(
        case, contextlib.nullcontext
    )
    alpha = 0 if case == "small" else 1
    with setting():
        expected = torch.addmm(a[:, :1], a, a.T, alpha=alpha)
        with accelerated(device, force=case != "small") as acceleration:
            assert torch.equal(torch.addmm(a[:, :1], a, a.T, alpha=alpha), expected)
    assert not taken(acceleration)
    assert {"float64": "not float32", "small": "cuBLAS"}.get(case, case) in reasons(acceleration)


def test_the_cost_model_takes_what_it_can_win():
    from harness.kernels.planners import borrow
    from harness.model.device import Device
    from harness.model.problem import Problem
    from harness.system.paths import CU

    beats_cublas = borrow(CU / "auto" / "cost.py", "beats_cublas")
    h100 = Device("cuda", "H100", 0, 90, 132, 227 * 1024)
    t4 = Device("cuda", "T4", 0, 75, 40, 64 * 1024, ceilings={"fp32": 8000, "read": 280})
    assert beats_cublas(Problem(8192, 768, 768), h100)
    assert beats_cublas(Problem(8, 8, 8, batch=100_000), h100)
    assert not beats_cublas(Problem(8192, 768, 768), t4)
    assert not beats_cublas(Problem(1, 16384, 16384), h100)
    assert not beats_cublas(Problem(8192, 8192, 8192), h100.as_arch(75)), "on the CUDA cores the two are level"


def test_pytorchs_errors_are_its_own(device):
    a = torch.ones(4, 5)
    with accelerated(device):
        for call, words in (
            (lambda: torch.mm(a, a), "cannot be multiplied"),
            (lambda: torch.bmm(a, a), "3D tensor"),
            (lambda: torch.addmm(a, a, a.T), "expand"),
            (lambda: torch.mm(a, a.T.double()), "dtype|type"),
        ):
            with pytest.raises(RuntimeError, match=words):
                call()


def test_a_wrapper_reaches_our_kernels_only_with_its_inner_tensors(device):
    from torch.testing._internal.two_tensor import TwoTensor

    a = torch.ones(8, 8)
    with accelerated(device) as acceleration:
        both = TwoTensor(a, 2 * a) @ a
    assert (both.a.unique().item(), both.b.unique().item(), taken(acceleration)) == (8, 16, 2)


def test_leaving_restores_pytorch_even_after_an_error_and_blocks_nest(device):
    key, a = device.upper(), torch.ones(4, 4)
    before = torch._C._dispatch_dump("aten::mm")
    with pytest.raises(KeyError), accelerated(device) as outer:
        with accelerated(device):
            assert f"{key} (inactive)" in torch._C._dispatch_dump("aten::mm")
        a @ a
        raise KeyError
    a @ a
    assert (torch._C._dispatch_dump("aten::mm"), taken(outer)) == (before, 1)


def test_threads_and_streams_get_the_same_bits(device):
    inputs = [torch.randn(16, 700) for _ in range(4)]

    def square(x):
        with torch.cuda.stream(torch.cuda.Stream()) if device == "cuda" else contextlib.nullcontext():
            return [x @ x.T for _ in range(5)][-1].cpu()

    with accelerated(device), ThreadPoolExecutor(4) as pool:
        alone = [(x @ x.T).cpu() for x in inputs]
        assert_close(list(pool.map(square, inputs * 2)), alone * 2, rtol=0, atol=0)


def test_a_program_with_ever_new_shapes_stops_planning(device):
    a = torch.ones(600, 4)
    with accelerated(device, force=True):
        pass  # forgets what other tests have planned
    with accelerated(device, force=False) as acceleration:
        for rows in range(1, 600):
            torch.addmm(a[0], a[:rows], a[:4], alpha=0)
    assert sum("too little work" in each.why_not for each in acceleration.products()) == 599 - 512


@pytest.mark.gpu
def test_a_graph_may_capture_a_product_that_is_new():
    a, b = torch.randn(1000, 520, device="cuda"), torch.randn(520, 904, device="cuda")
    with accelerated("cuda") as acceleration, torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        c = a @ b
    a.normal_()
    graph.replay()
    assert_close(c.double(), a.double() @ b.double(), rtol=0, atol=1e-4)
    assert taken(acceleration) == 1


def test_without_a_gpu_it_warns_and_changes_nothing(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.warns(UserWarning, match="no NVIDIA GPU"), harness.torch.accelerate() as acceleration:
        torch.ones(2, 2) @ torch.ones(2, 2)
    assert acceleration.report() == "No matrix product was seen."
    with pytest.raises(harness.BadInput, match="'opencl'"):
        harness.torch.accelerate(backend="opencl")
