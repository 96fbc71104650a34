import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.checks.scope import scope_of
from harness.cli.console import OutputFlags, progress_bar, say
from harness.cli.kernel_flags import KernelFlags
from harness.cli.run_flags import DeviceFlags, ProblemFlags
from harness.compare.bench import ceilings_for
from harness.compare.optimize import optimize, verdict_of
from harness.errors import BadInput
from harness.kernels.catalog import operation_of
from harness.model.result import exit_status
from harness.output.optimize import optimize_report, optimize_text
from harness.profile.profiler import DEFAULT_SIZES, counters_named
from harness.records.record import require_writable, write_atomically
from harness.run.environment import make_record
from harness.run.worker import Worker
from harness.system.paths import CASUAL_OUTPUT, portable


@dataclass(frozen=True)
class _Files(KernelFlags):
    names: Annotated[
        list[str] | None, Argument(metavar="ORIGINAL VARIANT...", help="Files, or names of rungs.", show_default=False)
    ] = None


def command(
    which: _Files,
    what: ProblemFlags,
    where: DeviceFlags,
    output: OutputFlags,
    report: Annotated[
        Path | None, Option(metavar="FILE.md", help="Where the report goes. Default: in .ladder/.")
    ] = None,
    skip: Annotated[
        list[str] | None, Option(metavar="PROPERTY,...", help="Leave these of `ladder check` out of the claim.")
    ] = None,
    counters: Annotated[str, Option(metavar="quick|none", help="Whether ncu reads the GPU's counters.")] = "quick",
) -> None:
    """Judge your variants of a kernel: reject the wrong ones, and name the fastest. Your files are only read."""
    kernels, options, scope = which.kernels() if which.names else [], which.options("profile"), scope_of(skip or [], [])
    if len(kernels) < 2:
        raise BadInput("name the original and at least one other file: ladder optimize my.cu my_v1.cu")
    if library := [kernel.name for kernel in kernels if kernel.path is None]:
        raise BadInput(f"{library[0]} has no source to compare; `ladder bench` times a kernel beside it")
    if not what.algebra().is_ordinary:
        raise BadInput("optimize judges float32 plus-times only; `ladder tune` takes --dtype and --semiring")
    report = report or CASUAL_OUTPUT / f"optimize-{re.sub(r'[^A-Za-z0-9_-]', '_', kernels[0].name)}.md"
    if report.suffix.lower() != ".md" or (output.out and report.resolve() == output.out.resolve()):
        raise BadInput(f"--report takes a file of its own whose name ends in .md, not {report}")
    require_writable(report)

    op, settings, depth = operation_of(kernels), replace(where.settings(), inputs=what.inputs), counters_named(counters)
    problems = what.problems(op, default=lambda: str(DEFAULT_SIZES[op]))
    if "beta-zero" in scope.skip and what.beta == 0 and kernels[0].supported.has_beta and what.inputs is None:
        say("With beta-zero skipped, the kernels run with beta 1.")
        problems = [replace(problem, beta=1.0) for problem in problems]
    with Worker(where.target(options)) as worker:
        output.announce(worker.device)
        with progress_bar() as progress:
            results = optimize(worker, kernels, problems, settings, scope, depth, progress)
        fastest = {str(r.problem): r.kernel for r in results if verdict_of(r) == "fastest"}
        outcome = {
            "timed": worker.device.timed,
            "fastest": {str(problem): fastest.get(str(problem)) for problem in problems},
            "report": portable(report),
        }
        ceilings = ceilings_for(worker, settings)
        record = make_record(results, worker.device, options, settings.seed, ceilings=ceilings, optimize=outcome)
    write_atomically(report, optimize_report(record))
    originals = [result for result in results if verdict_of(result) == "original"]
    output.finish(record, f"{optimize_text(record)}\nReport: {report}", exit_status(originals, [kernels[0].name]))
