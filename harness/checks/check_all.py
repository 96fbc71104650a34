"""`ladder check` on several kernels."""

import itertools
from collections.abc import Sequence

from harness.checks.narrower_claim import check_with_narrower_claim
from harness.checks.scope import Scope
from harness.kernels.kernel import Kernel
from harness.model.problem import Problem
from harness.model.progress import Progress, silent
from harness.model.properties import PROPERTIES
from harness.model.result import Result
from harness.model.settings import RunSettings
from harness.run.jobs import compile_usual
from harness.run.limits import require_feasible
from harness.run.worker import Worker


def check_all(
    worker: Worker, kernels: Sequence[Kernel], settings: RunSettings, scope: Scope, progress: Progress = silent
) -> list[Result]:
    for kernel, shape in itertools.product(kernels, scope.sizes):
        kernel.require_supported(problem := Problem(*shape, op=kernel.op))
        if not {"large-index", "large-grid"} >= set(PROPERTIES) - scope.skip:
            require_feasible(problem, worker.device, settings)
    progress(0, len(kernels), "compiling")
    compile_usual(worker, kernels)
    results: list[Result] = []

    def within(_: int, __: int, doing: str) -> None:
        progress(len(results), len(kernels), doing)

    for kernel in kernels:
        results.append(check_with_narrower_claim(worker, kernel, settings, scope, within))
    return results
