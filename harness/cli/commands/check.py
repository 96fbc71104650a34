from typing import Annotated

from typer import Option

from harness.checks.scope import scope_of
from harness.checks.verdict import check_all
from harness.cli.console import OutputFlags, progress_bar
from harness.cli.kernel_flags import KernelFlags
from harness.cli.run_flags import DeviceFlags
from harness.kernels.catalog import operation_of
from harness.model.problem import parse_sizes
from harness.model.result import exit_status
from harness.output.check import check_text
from harness.run.environment import make_record
from harness.run.worker import Worker


def command(
    which: KernelFlags,
    where: DeviceFlags,
    output: OutputFlags,
    skip: Annotated[list[str] | None, Option(metavar="PROPERTY,...", help="Leave these out of the claim.")] = None,
    only: Annotated[list[str] | None, Option(metavar="PROPERTY,...", help="Test these alone.")] = None,
    size: Annotated[str | None, Option(metavar="35x79x19,...", help="In place of the built-in sizes.")] = None,
) -> None:
    """Say, property by property, whether a kernel is right. This runs the file's device code: it is no sandbox."""
    kernels, options, settings = which.kernels(), which.options(), where.settings()
    scope = scope_of(skip or [], only or [], [] if size is None else parse_sizes(size, operation_of(kernels)))
    with Worker(where.target(options)) as worker:
        output.announce(worker.device)
        with progress_bar() as progress:
            results = check_all(worker, kernels, settings, scope, progress)
        record = make_record(results, worker.device, options, settings.seed)
    output.finish(record, check_text(record.results), exit_status(results, which.named(kernels)))
