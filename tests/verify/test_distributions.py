"""Each kind of data has the property it is there for."""

import numpy as np
import pytest

from harness.model.problem import Problem
from harness.verify.distributions import DISTRIBUTIONS
from harness.verify.inputs import random_inputs

FLOAT32 = np.finfo(np.float32)

PROPERTIES = {
    "uniform": lambda a, b: -1 <= a.min() < -0.99 and 0.99 < a.max() <= 1 and (a * 2**24 % 1).any(),
    "normal": lambda a, b: abs(a.std() - 1) < 0.05 and abs(a.mean()) < 0.05,
    "relu": lambda a, b: a.min() == 0 and 0.45 < (a == 0).mean() < 0.55,
    "positive": lambda a, b: a.min() > 0 and b.min() > 0,
    "lognormal": lambda a, b: abs(np.log(a).std() - 2) < 0.1,
    "softmax": lambda a, b: a.min() > 0 and np.allclose(a.sum(axis=1), 1),
    "wide": lambda a, b: np.median(abs(a).max(axis=1) / abs(a).min(axis=1)) > 2.0**60,
    "huge-meets-zero": lambda a, b: abs(a).max() > 2.0**79 and abs(a @ b).max() < 100,
    "large": lambda a, b: abs(a).max() > 65504 and abs(b).max() > 65504,
    "tiny": lambda a, b: 0 < abs(a).max() * abs(b).max() < FLOAT32.tiny,
    "subnormal": lambda a, b: 0 < abs(a).max() < FLOAT32.tiny,
    "near-max": lambda a, b: abs(a).max() > 0.99 * FLOAT32.max and np.isfinite(abs(a) @ abs(b)).all(),
    "non-finite": lambda a, b: all(test(x).any() for test in (np.isnan, np.isposinf, np.isneginf) for x in (a, b)),
}


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_property(name, transposed):
    inputs = random_inputs(Problem(50, 40, 301, trans_a=transposed, trans_b=transposed), DISTRIBUTIONS[name], seed=1)
    assert PROPERTIES[name](inputs.matrix("A"), inputs.matrix("B"))


def test_the_seed_alone_decides_and_no_row_repeats():
    def draw(seed):
        return random_inputs(Problem(2100, 1, 1000), DISTRIBUTIONS["uniform"], seed).matrix("A")

    assert (draw(1) == draw(1)).all() and (draw(1) != draw(2)).any()
    assert len(np.unique(draw(1)[:, :2], axis=0)) == 2100
