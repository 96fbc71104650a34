import random
from typing import Annotated

from typer import Option

from harness.checks.mutants import mutants_of
from harness.checks.mutate import mutate
from harness.checks.scope import scope_of
from harness.cli.console import OutputFlags, progress_bar
from harness.cli.kernel_flags import KernelFlags
from harness.cli.run_flags import DeviceFlags
from harness.errors import BadInput
from harness.output.mutants import mutants_in, mutants_text
from harness.run.environment import make_record
from harness.run.worker import Worker

TOP_PLACE = 9  # of the rungs that are mutated by default


def command(
    which: KernelFlags,
    where: DeviceFlags,
    output: OutputFlags,
    sample: Annotated[int | None, Option(min=1, metavar="N", help="So many, drawn by the seed. Default: all.")] = None,
    skip: Annotated[list[str] | None, Option(metavar="PROPERTY,...", help="As for `ladder check`.")] = None,
) -> None:
    """Test the checker: break kernels in small ways, and see each caught. No KERNEL: the first nine rungs."""
    kernels = [kernel for kernel in which.kernels() if which.names or (kernel.place or 0) <= TOP_PLACE]
    options, settings, scope = which.options(), where.settings(), scope_of(skip or [], [])
    if others := [kernel.name for kernel in kernels if kernel.path is None or kernel.path.suffix == ".py"]:
        raise BadInput(f"{others[0]} has no CUDA source to mutate")
    if not (mutants := mutants_of(kernels, options)):
        raise BadInput("there is nothing to mutate: the operators look for barriers, bounds, indices and guards")
    if sample is not None and sample < len(mutants):
        mutants = [mutants[i] for i in sorted(random.Random(settings.seed).sample(range(len(mutants)), sample))]
    with Worker(where.target(options)) as worker:
        output.announce(worker.device)
        with progress_bar() as progress:
            results = mutate(worker, mutants, settings, scope, progress)
        record = make_record(results, worker.device, options, settings.seed)
    output.finish(record, mutants_text(record), int(any(m["outcome"] == "survived" for m in mutants_in(record))))
