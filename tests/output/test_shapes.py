from harness.model.result import Result
from harness.output.shapes import shapes_summary


def test_the_summary_has_the_geometric_mean_the_worst_and_the_failures():
    results = [Result("mine", m, 2, 3, "pass", vs_cublas=share) for m, share in ((1, 8.0), (2, 0.5))]
    results += [Result("mine", 3, 2, 3, "fail"), Result("cublas", 1, 2, 3, "pass", vs_cublas=1.0)]
    assert shapes_summary(results).splitlines() == [
        "mine: 2 of 3 pass; geometric mean 2.00 times cuBLAS over 2",
        "    worst: 2x2x3 (0.50), 1x2x3 (8.00)",
    ]
