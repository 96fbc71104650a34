import time
from contextlib import ExitStack
from typing import Annotated

import typer
from typer import Option

from harness.cli.console import OutputFlags, progress_bar, say
from harness.cli.kernel_flags import KernelFlags
from harness.cli.run_flags import LONGEST_WAIT, DevicesFlags, ProblemFlags, TimingFlags
from harness.errors import BadInput
from harness.kernels.catalog import operation_of
from harness.output.tune import tune_text
from harness.run.environment import make_record
from harness.run.worker import Worker
from harness.tune.journal import FOLDER
from harness.tune.space import parse_axes, spaces
from harness.tune.sweep import SearchLimits
from harness.tune.tuner import Tuning, tune, tune_status

INTERRUPTED = 130  # as a shell reports Ctrl-C


def _closing_words(tuning: Tuning, seconds: float, again: str) -> str:
    resumed = f" {tuning.resumed} configurations came from {FOLDER}; --fresh measures them again."
    left = f" The budget left {tuning.left} untried: {again} goes on with them."
    won = any(result.details.get("tune", {}).get("winner") for result in tuning.results)
    lines = [f"Took {seconds:.1f} s.{resumed * bool(tuning.resumed)}{left * bool(tuning.left)}"]
    return "\n".join(lines + ["`ladder bench --tuned`, run in this folder, uses the winners."] * won)


def command(
    which: KernelFlags,
    what: ProblemFlags,
    where: DevicesFlags,
    output: OutputFlags,
    param: Annotated[
        list[str] | None, Option(metavar="BK=8,16,32", help="Sweep this macro, in place of the kernel's own space.")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Only the default and its neighbours.")] = False,
    budget: Annotated[float | None, Option(metavar="SECONDS", help="Stop after about this long.")] = None,
    configs: Annotated[
        int | None, Option(min=1, metavar="N", help="Run at most so many of each kernel at each size.")
    ] = None,
    fresh: Annotated[bool, Option("--fresh", help="Measure again what an earlier run has saved.")] = False,
    reps: Annotated[int, Option(min=1, max=10**5, metavar="N", help="The least number of trials in a final.")] = 5,
    warm: Annotated[bool, Option("--warm", help="Reuse one set of inputs, and do not flush the L2.")] = False,
) -> None:
    """Find the fastest values of a kernel's macros. If it is stopped, the same command resumes."""
    start = time.monotonic()
    if not which.names:
        raise BadInput("name the kernels to tune, as in `ladder tune shared_mem`; `ladder list` shows them all")
    if budget is not None and not 0 < budget <= LONGEST_WAIT:
        raise BadInput(f"--budget must be above 0 and at most {LONGEST_WAIT:,.0f} seconds, not {budget}")
    kernels, options = which.kernels(), which.options()
    op, swept = operation_of(kernels), spaces(kernels, parse_axes(param or []), options)
    (settings,) = TimingFlags(reps=reps, warm=warm).methods(where.settings(), what.inputs)
    again = "the same command, without --fresh," if fresh else "the same command"
    with ExitStack() as stack:
        opened = [stack.enter_context(Worker(target)) for target in where.targets(options)]
        problems = what.problems(op, default=lambda: str(min(worker.device.default_sizes[op] for worker in opened)))
        workers: dict[str, Worker] = {}
        for worker in opened:
            if workers.setdefault(worker.device.name, worker) is worker:
                output.announce(worker.device)
            else:
                say(f"Device {worker.target.device} is another {worker.device.name}, and shares its winners.")
        try:
            with progress_bar() as progress:
                tuning = tune(
                    [*workers.values()],
                    swept,
                    problems,
                    settings,
                    SearchLimits(quick, budget, configs, fresh),
                    progress,
                )
        except KeyboardInterrupt:
            say(f"Stopped. What was measured is in {FOLDER}: {again} resumes.")
            raise typer.Exit(INTERRUPTED) from None
        devices = [worker.device for worker in workers.values()]
    seconds = round(time.monotonic() - start, 1)
    described = [{"card": each.name, "backend": each.backend, **each.versions} for each in devices]
    more = {"devices": described, "seconds": seconds, "resumed": tuning.resumed}
    record = make_record(tuning.results, devices[0], options, settings.seed, **more)
    output.finish(
        record, f"{tune_text(record)}\n\n{_closing_words(tuning, seconds, again)}", tune_status(record.results)
    )
