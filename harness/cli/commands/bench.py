from typing import Annotated

from typer import Option

from harness.cli.console import OutputFlags, progress_bar
from harness.cli.kernel_flags import KernelFlags
from harness.cli.run_flags import DeviceFlags, ProblemFlags, TimingFlags
from harness.core.worker import Worker
from harness.data.catalog import operation_of
from harness.data.result import exit_status
from harness.output.bench import bench_text
from harness.workflows.bench import bench, ceilings_for
from harness.workflows.environment import make_record


def command(
    which: KernelFlags,
    what: ProblemFlags,
    how: TimingFlags,
    where: DeviceFlags,
    output: OutputFlags,
    cpu: Annotated[bool, Option("--cpu", help="Add a scalar CPU loop and NumPy as rows.")] = False,
    debug: Annotated[bool, Option("--debug", help="Compile with -G: for a debugger, and far slower.")] = False,
) -> None:
    """Verify kernels and time them beside cuBLAS."""
    kernels, options = which.kernels(), which.options("debug" if debug else "release")
    op, methods = operation_of(kernels), how.methods(where.method(), what.inputs)
    with Worker(where.target(options)) as worker:
        problems = what.problems(op, default=lambda: str(worker.device.default_sizes[op]))
        output.announce(worker.device)
        with progress_bar() as progress:
            results = bench(worker, kernels, problems, methods, cpu, progress)
        ceilings = ceilings_for(worker, methods[0])
        record = make_record(results, worker.device, options, methods[0].seed, ceilings=ceilings)
    output.finish(record, bench_text(record), exit_status(results, which.named(kernels)))
