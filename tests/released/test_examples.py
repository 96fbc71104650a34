"""The Python examples of the user's pages, run as they are printed, but small and without a GPU."""

import re
from pathlib import Path

import numpy as np
import pytest

import harness

ROOT = Path(__file__).parents[2]


def example(page, words):
    """The one block of Python on that page that has these words."""
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    (code,) = (block for block in blocks if words in block)
    return code


def replaced(code, *pairs):
    for old, new in pairs:
        assert old in code
        code = code.replace(old, new)
    return code


def test_the_plan_file(files):
    (files / "plan.cu").write_text((ROOT / "cu/gemm/double_buffered.cu").read_text().replace("../include/", ""))
    (files / "plan.py").write_text(example("documents/reference/plans.md", "def plan("))
    assert harness.bench(files / "plan.cu", size=(35, 79, 19), backend="emulator")


def test_the_library_call():
    code = replaced(
        example("documents/reference/library.md", "harness.gemv("),
        ("import torch", "import numpy as np"),
        ('torch.randn(2, 4096, 4096, device="cuda")', "np.random.default_rng(0).random((2, 16, 16), np.float32)"),
        ("view(8, 512, 4096)", "reshape(8, 2, 16)"),
    )
    exec(code, names := {})
    a, b = names["a"], names["b"]
    np.testing.assert_allclose(names["c"], 0.5 * a.T @ b + a @ b, rtol=1e-5)
    np.testing.assert_allclose(names["z"], a.reshape(8, 2, 16) @ b + a @ b[:, 0], rtol=1e-5)


@pytest.mark.parametrize("page", ["README.md", "documents/reference/pytorch.md"])
def test_accelerating_a_model(page):
    torch = pytest.importorskip("torch")
    model, x = torch.nn.Linear(8, 4), torch.ones(3, 8)
    code = replaced(example(page, "accelerate()"), ("accelerate()", 'accelerate(force=True, backend="emulator")'))
    exec(code, {"model": model, "x": x})
    assert model.weight.grad.equal(torch.full((4, 8), 3.0))


def test_check_and_bench(files, monkeypatch):
    monkeypatch.chdir(files)
    (files / "my.cu").write_text((files / "launcher.cu").read_text().replace("B[k * N + col]", "B[col * K + k]"))
    code = replaced(
        example("documents/reference/your-kernel.md", "def test_my_kernel"),
        ('skip="beta-zero"', 'skip="beta-zero", only="rectangles"'),
        ("1024", "16"),
        ("harness.bench(", "report = harness.bench("),
    )
    exec(code, names := {"my_function": "naive"})
    names["test_my_kernel"]()
    assert names["report"] and {result.m for result in names["report"].results} == {16, 35}
