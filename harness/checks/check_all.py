"""`ladder check` on several kernels."""

from collections.abc import Sequence

from harness.checks.narrower_claim import check_with_narrower_claim
from harness.checks.scope import Scope, require_checkable
from harness.kernels.kernel import Kernel
from harness.model.progress import Progress, part_of, silent
from harness.model.properties import LIMITS, PROPERTIES
from harness.model.result import Result
from harness.model.settings import RunSettings
from harness.run.jobs import compile_usual
from harness.run.worker import Worker


def check_all(
    worker: Worker, kernels: Sequence[Kernel], settings: RunSettings, scope: Scope, progress: Progress = silent
) -> list[Result]:
    is_all_large = set(LIMITS) >= set(PROPERTIES) - scope.skip  # those do not use the host's memory
    require_checkable(None if is_all_large else worker.device, kernels, scope.sizes, scope.epilogue, settings)
    progress(0, len(kernels), "compiling")
    compile_usual(worker, kernels)
    return [
        check_with_narrower_claim(worker, kernel, settings, scope, part_of(progress, done, len(kernels)))
        for done, kernel in enumerate(kernels)
    ]
