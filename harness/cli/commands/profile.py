from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from harness.cli.console import OutputFlags, progress_bar
from harness.cli.kernel_flags import KernelFlags
from harness.cli.run_flags import MOST_STREAMS, DeviceFlags, ProblemFlags
from harness.compare.bench import ceilings_for
from harness.errors import Unavailable
from harness.kernels.catalog import operation_of
from harness.model.result import exit_status
from harness.output.profile import profile_text
from harness.profile.profiler import DEFAULT_SIZES, ProfileOptions, counters_named, profile, was_refused
from harness.records.record import require_writable
from harness.run.environment import make_record
from harness.run.worker import Worker
from harness.system.paths import CASUAL_OUTPUT


def command(
    which: KernelFlags,
    what: ProblemFlags,
    where: DeviceFlags,
    output: OutputFlags,
    counters: Annotated[
        str, Option(metavar="full|quick|none", help="ncu's full set; only what the screen shows; or no ncu.")
    ] = "full",
    keep: Annotated[Path, Option(metavar="FOLDER", help="Where the .ncu-rep goes.")] = CASUAL_OUTPUT,
    streams: Annotated[
        int | None, Option(min=1, max=MOST_STREAMS, metavar="N", help="Also time it from host to host.")
    ] = None,
    no_verify: Annotated[bool, Option("--no-verify", help="Profile it even if it is wrong.")] = False,
) -> None:
    """Say why a kernel is slow, and on which line: from ncu on a GPU, and from the emulator's counts without one."""
    depth = ProfileOptions(counters_named(counters), keep, streams)
    kernels, options = which.kernels(), which.options("profile")
    op, settings = operation_of(kernels), replace(where.settings(), inputs=what.inputs, verify=not no_verify)
    problems = what.problems(op, default=lambda: str(DEFAULT_SIZES[op]))
    with Worker(where.target(options)) as worker:
        if worker.device.timed and counters != "none":
            require_writable(keep / "report.ncu-rep")
        output.announce(worker.device)
        with progress_bar() as progress:
            results = profile(worker, kernels, problems, settings, depth, progress)
        record = make_record(results, worker.device, options, settings.seed, ceilings=ceilings_for(worker, settings))
    status = exit_status(results, which.named(kernels)) or Unavailable.exit_status * any(map(was_refused, results))
    output.finish(record, profile_text(record), status)
