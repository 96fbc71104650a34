import pytest

from harness.output.table import significant


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.99996, "1.00"), (0.9994, "0.999"), (-99.97, "-100"), (0.009999, "0.0100"), (213298.4, "213,298"), (0, "0")],
)
def test_three_digits_stay_three_when_rounding_carries(value, text):
    assert significant(value, 3) == text
