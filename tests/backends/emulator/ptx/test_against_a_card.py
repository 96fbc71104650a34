"""The emulator gives the bits that an H200 gave. With LADDER_KEEP_OUTPUTS=FILE, the `gpu` variant stores a card's."""

import itertools
import os
from pathlib import Path

import numpy as np
import pytest

from tests.backends.emulator.ptx import test_arithmetic as arithmetic
from tests.backends.emulator.ptx import test_matrices as matrices

STORED = Path(__file__).parents[3] / "recorded" / "ptx" / "h200.npz"
SPREADS = (0, 6)  # binades over which the operands' magnitudes lie


def seeded(rng, rows, cols, kind, spread):
    return np.ldexp(rng.normal(size=(rows, cols)), -rng.integers(0, spread + 1, (rows, cols))).astype(
        matrices.TYPES[kind]
    )


def mma_outputs(run):
    text = "\n".join(itertools.starmap(matrices.mma_kernel, matrices.MMA))
    for (m, k, inputs, sums), spread in itertools.product(matrices.MMA, SPREADS):
        rng, name = np.random.default_rng(spread), f"mma_{m}_{k}_{inputs}_{sums}"
        a, b, c = (seeded(rng, *shape, spread) for shape in ((m, k, inputs), (8, k, inputs), (m, 8, sums)))
        length, got = 2 if a.itemsize == 2 else 1, matrices.fragments(c, 2).copy()
        run(text, name, matrices.fragments(a, length), matrices.fragments(b, length), got)
        yield f"{name}-{spread}", got


def wgmma_outputs(run):
    for spread in SPREADS:
        image, got = seeded(np.random.default_rng(spread), 64 + 32, 16, "bf16", spread), np.zeros((128, 16), np.float32)
        run(matrices.wgmma_kernel(32, 0, 0), "wgmma_32", image, got)
        yield f"wgmma-{spread}", got


@pytest.fixture(scope="module")
def outputs(run):
    found = {**arithmetic.outputs_of(run), **dict(mma_outputs(run)), **dict(wgmma_outputs(run))}
    if run.is_card and (path := os.environ.get("LADDER_KEEP_OUTPUTS")):
        np.savez_compressed(path, **found)
    return found


@pytest.mark.parametrize("instruction", arithmetic.EXACT)
@np.errstate(all="ignore")
def test_an_instruction(outputs, instruction):
    """The bits of zeros and NaNs too, but not what PTX leaves open, such as a converted NaN's payload."""
    oracle, columns = arithmetic.EXACT[instruction][1], arithmetic.columns_of(instruction)
    is_defined = np.array([oracle(*values) is not None for values in zip(*columns, strict=True)])
    if instruction.startswith("cvt"):
        is_defined &= np.array([value == value for value in columns[0]])
    assert outputs[instruction][is_defined].tolist() == np.load(STORED)[instruction][is_defined].tolist()


@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize("name", ["wgmma", *("mma_{}_{}_{}_{}".format(*each) for each in matrices.MMA)])
def test_a_tensor_core_product(outputs, name, spread):
    assert outputs[f"{name}-{spread}"].tobytes() == np.load(STORED)[f"{name}-{spread}"].tobytes()
