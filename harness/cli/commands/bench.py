from collections.abc import Sequence
from typing import Annotated

from typer import Option

from harness.cli.console import OutputFlags, progress_bar, say
from harness.cli.kernel_flags import KernelFlags
from harness.cli.run_flags import DeviceFlags, ProblemFlags, TimingFlags
from harness.compare.bench import bench, ceilings_for
from harness.kernels.catalog import operation_of, rungs
from harness.kernels.kernel import Kernel
from harness.model.problem import Problem
from harness.model.result import exit_status
from harness.model.settings import RunSettings
from harness.output.bench import bench_text
from harness.run.environment import make_record
from harness.run.limits import require_feasible
from harness.run.worker import Worker
from harness.tune.journal import tuned as with_winner


def _winners(worker: Worker, kernels: Sequence[Kernel], problem: Problem, settings: RunSettings) -> list[Kernel]:
    require_feasible(problem, worker.device, settings)
    winners = [with_winner(kernel, worker.target.options, worker.device, problem, settings) for kernel in kernels]
    untuned = [kernel.name for kernel, winner in zip(kernels, winners, strict=True) if kernel.path and not winner]
    if untuned:
        say(f"`ladder tune` has left no winner here at {problem}, so these keep their defaults: {', '.join(untuned)}")
    return [winner or kernel for kernel, winner in zip(kernels, winners, strict=True)]


def command(
    which: KernelFlags,
    what: ProblemFlags,
    how: TimingFlags,
    where: DeviceFlags,
    output: OutputFlags,
    cpu: Annotated[bool, Option("--cpu", help="Add a scalar CPU loop and NumPy as rows.")] = False,
    tuned: Annotated[bool, Option("--tuned", help="Use what `ladder tune` found for this card and shape.")] = False,
    debug: Annotated[bool, Option("--debug", help="Compile with -G: for a debugger, and far slower.")] = False,
) -> None:
    """Verify kernels and time them beside cuBLAS."""
    kernels, options = which.kernels(), which.options("debug" if debug else "release")
    op, methods = operation_of(kernels), how.methods(where.settings(), what.inputs)
    with Worker(where.target(options)) as worker:
        problems = what.problems(op, default=lambda: str(worker.device.default_sizes[op]))
        ladder = worker.device.default_ladder if what.algebra().is_ordinary else "portable"
        if not which.names and ladder != "gemm":
            kernels = [kernel.with_params(which.macros()) for kernel in rungs(ladder)]
        output.announce(worker.device)
        runs = [(kernels, problems)]
        if tuned:
            runs = [(_winners(worker, kernels, problem, methods[0]), [problem]) for problem in problems]
        with progress_bar() as progress:
            results = [result for run in runs for result in bench(worker, *run, methods, cpu, progress)]
        ceilings = ceilings_for(worker, methods[0])
        record = make_record(results, worker.device, options, methods[0].seed, ceilings=ceilings)
    output.finish(record, bench_text(record), exit_status(results, which.named(kernels)))
