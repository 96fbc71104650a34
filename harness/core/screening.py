"""What a sweep asks of a worker: compile many configurations at once, and give one of them a brief turn."""

from collections.abc import Sequence
from dataclasses import replace

from harness.backends.protocol import Backend
from harness.core.benchmark import run_benchmark
from harness.core.threads import in_parallel
from harness.data.kernel import Kernel
from harness.data.method import Method
from harness.data.problem import Problem
from harness.data.result import Result
from harness.errors import BadInput, CompileError, LadderError, LaunchError, Unavailable

BRIEF_TRIALS = 3


def refusals(backend: Backend, kernels: Sequence[Kernel], problem: Problem) -> list[LadderError | None]:
    """Compiles on every core. For each kernel: why it cannot be run, if that shows already."""

    def refusal(kernel: Kernel) -> LadderError | None:
        try:
            kernel.plan(problem, backend.device, backend.load)
        except (BadInput, CompileError, LaunchError, Unavailable) as error:
            return error
        return None

    return in_parallel(refusal, kernels)


def screen(backend: Backend, kernel: Kernel, problem: Problem, method: Method) -> Result:
    """A configuration is timed only once it has proved right; and what the timed launches wrote is verified too."""
    verified = run_benchmark(backend, kernel, problem, replace(method, time=False))
    if verified.status != "pass" or not backend.device.timed:
        return verified
    return run_benchmark(backend, kernel, problem, replace(method, brief=True, reps=BRIEF_TRIALS))
