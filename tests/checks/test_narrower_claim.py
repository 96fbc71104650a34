"""The search for what a kernel that fails is right for."""

from collections import Counter

import pytest

from harness.checks.narrower_claim import check_and_narrow
from harness.checks.probe_runner import ProbeRunner
from harness.checks.scope import scope_of
from harness.model.settings import RunSettings

WHOLE_TILES = """__global__ void product(const float* A, const float* B, float* C, int M, int N, int K) {
    const int row = blockIdx.y * 32 + threadIdx.y, col = blockIdx.x * 32 + threadIdx.x;
    if (row >= M / 32 * 32 || col >= N / 32 * 32) return;
    float sum = 0;
    for (int k = 0; k < DEPTH / 8 * 8; k++) sum += A[row * K + k] * B[k * N + col];
    C[row * N + col] = sum;
}
"""


@pytest.mark.parametrize(("depth", "multiples"), [("K", "32,32,8"), ("K % 65536", None)])
def test_a_long_run_is_made_once_and_still_counts(emulator, launched, tmp_path, monkeypatch, depth, multiples):
    runs, run = Counter(), ProbeRunner.run

    def counted(self, probe, *more, **options):
        runs[probe.shape] += 1
        return run(self, probe, *more, **options)

    monkeypatch.setattr(ProbeRunner, "run", counted)
    (tmp_path / "mine.cu").write_text(WHOLE_TILES.replace("DEPTH", depth))
    kernel = launched(tmp_path / "mine.cu", block="32,32", tile="32,32", row_axis="y")
    scope = scope_of([], ["squares", "rectangles", "edges", "long"])
    result, claim = check_and_narrow(emulator, kernel, RunSettings(seed=1), scope)
    assert result.details.check.properties["long"].state == ("pass" if multiples else "fail")
    assert (claim and claim.kernel.flags.multiple_of) == multiples
    assert {count for (m, _, _), count in runs.items() if m > 2**16} == {1}
