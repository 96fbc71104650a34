"""harness.check and harness.bench: the two commands from Python, for pytest and notebooks."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

from harness.api.checking import run_check
from harness.api.kernel_options import KernelName, KernelOptions
from harness.api.listener import Finished, Listener
from harness.api.measuring import run_bench
from harness.api.run_options import DeviceOptions, ProblemOptions, StandInOptions, TimingOptions
from harness.api.values import Size, as_text, listed
from harness.errors import BadInput, Unavailable
from harness.kernels.catalog import BASELINE
from harness.model.result import Result
from harness.operations.epilogue import EpilogueOptions
from harness.records.record import Record

Options = TypeVar("Options", KernelOptions, DeviceOptions, StandInOptions, EpilogueOptions, ProblemOptions)

_GROUPS = (KernelOptions, DeviceOptions, EpilogueOptions)
_KEYWORDS = [field.name for group in _GROUPS for field in fields(group) if field.name != "names"]


@dataclass(frozen=True, repr=False)
class Report:
    """The results. It is true only if all passed, so `assert harness.check(...)` fails with the whole table."""

    _record: Record
    _text: str

    @property
    def results(self) -> tuple[Result, ...]:
        """The results, with the same fields as in a record."""
        return self._record.results

    @property
    def properties(self) -> dict[str, str]:
        """The verdict of `check` on each property, such as {"edges": "fail", ...}."""
        check = self.results[0].details.check
        return {name: found.state for name, found in check.properties.items()} if check else {}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the record, as --out does."""
        self._record.save(Path(path))

    def __bool__(self) -> bool:
        return all(result.status == "pass" for result in self.results)

    def __repr__(self) -> str:
        return self._text


def _require_known(options: Mapping[str, Any], *more: str) -> None:
    known = [*_KEYWORDS, *more]
    if unknown := set(options) - set(known):
        raise BadInput(f"there is no option named {min(unknown)}; there are {', '.join(known)}")


def _picked(kind: type[Options], options: Mapping[str, Any], **more: Any) -> Options:
    return kind(**{field.name: options[field.name] for field in fields(kind) if field.name in options}, **more)


def _report(finished: Finished) -> Report:
    results = finished.record.results
    asked = [result for result in results if result.kernel != BASELINE] or results
    if all(result.status == "skipped" for result in asked):
        raise Unavailable(f"{asked[0].kernel}: {asked[0].reason}")
    return Report(finished.record, finished.text)


def check(
    kernel: KernelName,
    *,
    skip: str | Iterable[str] = (),
    only: str | Iterable[str] = (),
    size: Size | list[Size] | None = None,
    require: str | Iterable[str] = (),
    **options: Any,
) -> Report:
    """Run `ladder check`. `kernel` is a rung's name, a path, "my.py:function", or a function itself.

    `options` are the command's flags: entry, launcher, bind, layout, precision, multiple_of, block, tile, row_axis,
    grid, shared, defines (a dict), include, fast_math, ccbin, dtype, bias, epilogue, backend, device, timeout and seed.
    Raises BadInput, or Unavailable if there is no verdict.
    """
    _require_known(options, "dtype")
    which, where = _picked(KernelOptions, options, names=[kernel]), _picked(DeviceOptions, options)
    skipped, kept, required = (
        [as_text("a property's name", name) for name in listed(names) if name] for names in (skip, only, require)
    )
    dtype, epilogue = options.get("dtype"), _picked(EpilogueOptions, options)
    return _report(run_check(which, where, Listener(), skipped, kept, size, required, dtype, epilogue, verbose=True))


def bench(
    *kernels: KernelName,
    size: Size | list[Size] | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    warm: bool = False,
    **options: Any,
) -> Report:
    """Run `ladder bench`. A size is N, (M, N, K) or "MxNxK"; a list gives several.

    `options` are those of `check`, and semiring and as_arch.
    """
    _require_known(options, "dtype", "semiring", "as_arch")
    which, where = _picked(KernelOptions, options, names=kernels), _picked(StandInOptions, options)
    what = _picked(ProblemOptions, options, size=size, alpha=alpha, beta=beta)
    return _report(run_bench(which, what, TimingOptions(warm=warm), where, Listener()))
