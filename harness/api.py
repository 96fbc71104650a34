"""harness.check and harness.bench: the two commands from Python, for pytest and notebooks."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from harness.checks.scope import judgements, scope_of
from harness.checks.verdict import check_all
from harness.cli.kernel_flags import KernelFlags
from harness.cli.run_flags import DeviceFlags, ProblemFlags, TimingFlags
from harness.compare import bench as benching
from harness.errors import BadInput, Unavailable
from harness.kernels.catalog import BASELINE, operation_of
from harness.kernels.pickled import as_file
from harness.model.problem import parse_sizes
from harness.model.result import Result
from harness.output.bench import bench_text
from harness.output.check import check_text
from harness.records.record import Record
from harness.run.environment import make_record
from harness.run.worker import Worker

KernelName = str | os.PathLike[str] | Callable[..., Any]
Size = int | str | Sequence[int]


@dataclass(frozen=True, repr=False)
class Report:
    """True only if every kernel passed, so `assert harness.check(...)` fails with the whole table."""

    _record: Record
    _text: str

    @property
    def results(self) -> tuple[Result, ...]:
        """With the fields of a record's results."""
        return self._record.results

    @property
    def properties(self) -> dict[str, str]:
        """From `check`: each property's verdict, such as {"edges": "fail", ...}."""
        return {name: found.state for name, found in judgements(self.results[0]).items()}

    def save(self, path: str | os.PathLike[str]) -> None:
        """As --out does."""
        self._record.save(Path(path))

    def __bool__(self) -> bool:
        return all(result.status == "pass" for result in self.results)

    def __repr__(self) -> str:
        return self._text


def _joined(value: Any, separator: str = ",") -> str | None:
    if value is None or isinstance(value, str):
        return value
    return separator.join(map(str, value)) if isinstance(value, Iterable) else str(value)


def _sizes(size: Size | list[Size] | None) -> str | None:
    return _joined([_joined(one, "x") for one in size]) if isinstance(size, list) else _joined(size, "x")


def _flags(kernels: Sequence[KernelName], options: Mapping[str, Any]) -> tuple[KernelFlags, DeviceFlags]:
    launch = ("entry", "block", "tile", "row_axis", "grid", "shared", "multiple_of", "ccbin")
    device = [field.name for field in fields(DeviceFlags)]
    known = [*launch, *device, "defines", "include", "fast_math"]
    if unknown := set(options) - set(known):
        raise BadInput(f"there is no option named {min(unknown)}; there are {', '.join(known)}")
    for name in ("seed", "device"):
        if options.get(name) is not None and not (isinstance(options[name], int) and options[name] >= 0):
            raise BadInput(f"{name} must be a whole number from 0, not {options[name]!r}")
    folders = options.get("include", ())
    which = KernelFlags(
        [as_file(kernel) if callable(kernel) else os.fspath(kernel) for kernel in kernels],
        [f"{name}={value}" for name, value in options.get("defines", {}).items()],
        list(map(Path, [folders] if isinstance(folders, str | os.PathLike) else folders)),
        bool(options.get("fast_math")),
        **{name: _joined(options.get(name)) for name in launch},
    )
    return which, DeviceFlags(**{name: options[name] for name in device if name in options})


def _report(record: Record, text: str) -> Report:
    asked = [result for result in record.results if result.kernel != BASELINE] or record.results
    if all(result.status == "skipped" for result in asked):
        raise Unavailable(f"{asked[0].kernel}: {asked[0].reason}")
    return Report(record, text)


def check(
    kernel: KernelName,
    *,
    skip: str | Iterable[str] = (),
    only: str | Iterable[str] = (),
    size: Size | list[Size] | None = None,
    **options: Any,
) -> Report:
    """`ladder check`. `kernel` is a rung's name, a path, "my.py:function", or a function itself.

    `options` are the command's flags: entry, block, tile, row_axis, grid, shared, multiple_of, defines (a dict),
    include, fast_math, ccbin, backend, device, timeout and seed.
    Raises BadInput, or Unavailable if there is no verdict.
    """
    which, where = _flags([kernel], options)
    kernels, settings, sizes = which.kernels(), where.settings(), _sizes(size)
    names = ([text] if (text := _joined(words)) else [] for words in (skip, only))
    scope = scope_of(next(names), next(names), [] if sizes is None else parse_sizes(sizes, operation_of(kernels)))
    with Worker(where.target(which.options())) as worker:
        record = make_record(check_all(worker, kernels, settings, scope), worker.device, which.options(), settings.seed)
    return _report(record, check_text(record.results))


def bench(
    *kernels: KernelName,
    size: Size | list[Size] | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    warm: bool = False,
    **options: Any,
) -> Report:
    """`ladder bench`. A size is N, (M, N, K) or "MxNxK"; a list gives several. The rest is as for `check`."""
    which, where = _flags(kernels, options)
    chosen, methods = which.kernels(), TimingFlags(warm=warm).methods(where.settings(), None)
    op = operation_of(chosen)
    with Worker(where.target(which.options())) as worker:
        what = ProblemFlags(size=_sizes(size), alpha=alpha, beta=beta)
        problems = what.problems(op, default=lambda: str(worker.device.default_sizes[op]))
        results = benching.bench(worker, chosen, problems, methods)
        ceilings = benching.ceilings_for(worker, methods[0])
        record = make_record(results, worker.device, which.options(), methods[0].seed, ceilings=ceilings)
    return _report(record, bench_text(record))
