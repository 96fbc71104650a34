from typing import Annotated

from typer import Option

from harness.checks.sanitize import sanitize
from harness.checks.scope import scope_of
from harness.cli.console import OutputFlags, progress_bar
from harness.cli.kernel_flags import KernelFlags
from harness.cli.run_flags import DeviceFlags
from harness.kernels.catalog import operation_of, rungs
from harness.model.problem import parse_sizes
from harness.model.result import exit_status
from harness.output.sanitize import sanitize_text
from harness.run.environment import make_record
from harness.run.worker import Worker


def command(
    which: KernelFlags,
    where: DeviceFlags,
    output: OutputFlags,
    size: Annotated[str | None, Option(metavar="35x79x19,...", help="In place of the built-in odd shapes.")] = None,
) -> None:
    """Find overruns, races, uninitialised reads and divergent barriers. No KERNEL: the GEMM and GEMV rungs."""
    kernels, options, settings = which.kernels(), which.options("profile"), where.settings()
    if not which.names and size is None:
        kernels += [kernel.with_params(which.macros()) for kernel in rungs("gemv")]
    sizes = [] if size is None else parse_sizes(size, operation_of(kernels))
    scope_of([], [], sizes)  # refuses a size at which nothing runs
    with Worker(where.target(options)) as worker:
        output.announce(worker.device)
        with progress_bar() as progress:
            results = sanitize(worker, kernels, sizes, settings, progress)
        record = make_record(results, worker.device, options, settings.seed)
    output.finish(record, sanitize_text(record), exit_status(results, which.named(kernels)))
