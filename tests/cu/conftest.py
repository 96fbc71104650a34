import pytest

from harness.model.settings import RunSettings
from harness.run.jobs import benchmark


@pytest.fixture
def assert_right():
    """Runs a kernel, untimed, on each problem, and returns the results. Keywords go to the Method."""

    def check(worker, kernel, problems, **settings):
        if not worker.device.supports(kernel.needs):
            pytest.skip(f"needs {kernel.needs}")
        results = [
            benchmark(worker, kernel, problem, RunSettings(seed=1, time=False, **settings)) for problem in problems
        ]
        for problem, result in zip(problems, results, strict=True):
            assert result.status == "pass", f"{kernel.name} at {problem!r}: {result.reason}"
        return results

    return check
