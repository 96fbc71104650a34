"""Flags that say where kernels run, on what, and how they are timed."""

import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from typer import Option

from harness.backends import Target
from harness.errors import BadInput
from harness.model.algebra import C_TYPES, SEMIRINGS, Algebra
from harness.model.problem import Operation, Problem, parse_sizes
from harness.model.settings import RunSettings
from harness.model.source import CompilerOptions
from harness.records.shapes import read_shapes
from harness.run.devices import every_target
from harness.verify.distributions import DISTRIBUTIONS, distribution
from harness.verify.inputs import problem_in_file

LONGEST_WAIT = 1e6  # seconds
MOST_STREAMS = 64


@dataclass(frozen=True)
class _BackendFlags:
    backend: Annotated[
        str, Option(metavar="auto|cuda|emulator|opencl", help="auto: the GPU if there is one, else the emulator.")
    ] = "auto"
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="End a launch after this long. Default: 10, and more if large.")
    ] = None
    seed: Annotated[int | None, Option(min=0, metavar="N", help="Of the random data. Default: a fresh one.")] = None

    def settings(self) -> RunSettings:
        """Each call draws its own seed, if none was given."""
        if self.timeout is not None and not 0 < self.timeout <= LONGEST_WAIT:
            raise BadInput(f"--timeout must be above 0 and at most {LONGEST_WAIT:,.0f} seconds, not {self.timeout}")
        return RunSettings(seed=secrets.randbelow(10**6) if self.seed is None else self.seed, timeout=self.timeout)


@dataclass(frozen=True)
class DeviceFlags(_BackendFlags):
    device: Annotated[int, Option(min=0, metavar="N", help="Which of the back end's devices.")] = 0

    def target(self, options: CompilerOptions) -> Target:
        return Target(self.backend, self.device, options)


@dataclass(frozen=True)
class DevicesFlags(_BackendFlags):
    """For a command that takes several."""

    device: Annotated[
        str, Option(metavar="0,1|all", help="Which of the back end's devices. With auto, all is CUDA's and OpenCL's.")
    ] = "0"

    def targets(self, options: CompilerOptions) -> list[Target]:
        if self.device.strip().lower() == "all":
            return every_target(Target(self.backend, 0, options))
        words = [word.strip() for word in self.device.split(",")]
        if not all(re.fullmatch(r"[0-9]{1,4}", word) for word in words):
            raise BadInput(f"--device takes numbers such as 0,1, or all, not '{self.device}'")
        return [Target(self.backend, index, options) for index in dict.fromkeys(map(int, words))]


@dataclass(frozen=True)
class ProblemFlags:
    size: Annotated[str | None, Option(metavar="1024,35x79x19", help="N, or MxNxK (MxN for GEMV).")] = None
    shapes: Annotated[
        Path | None, Option(metavar="FILE", help="A table with columns m, n, k and optionally trans_a, trans_b.")
    ] = None
    column_major: Annotated[bool, Option("--column-major", help="Read --shapes as BLAS calls.")] = False
    alpha: Annotated[float, Option(metavar="X", help="C = alpha*A*B + beta*C.")] = 1.0
    beta: Annotated[float, Option(metavar="X", help="With 0, C is not read.")] = 0.0
    inputs: Annotated[
        Path | None, Option(metavar="FILE.npz", help="Your own a, b and optionally c, in place of random data.")
    ] = None
    dtype: Annotated[str, Option(metavar="|".join(C_TYPES), help="The elements, for portable kernels.")] = "float32"
    semiring: Annotated[
        str, Option(metavar="|".join(SEMIRINGS), help="What stands for + and *, for portable kernels.")
    ] = "plus-times"

    def __post_init__(self) -> None:
        self.algebra().require_scalars(self.alpha, self.beta)

    def algebra(self) -> Algebra:
        return Algebra(self.dtype, self.semiring)

    def problems(self, op: Operation, default: Callable[[], str]) -> list[Problem]:
        """`default` gives the sizes to use if none are given; it may open a device."""
        if sum(source is not None for source in (self.size, self.shapes, self.inputs)) > 1:
            raise BadInput("--size, --shapes and --inputs each set the sizes: give one of them")
        if self.column_major and self.shapes is None:
            raise BadInput("--column-major says how to read --shapes, so give that too")
        if self.inputs is not None:
            return [
                replace(problem_in_file(self.inputs, op, self.alpha, self.beta, self.dtype), semiring=self.semiring)
            ]
        if self.shapes is None:
            problems = parse_sizes(default() if self.size is None else self.size, op)
        else:
            problems = [replace(problem, op=op) for problem in read_shapes(self.shapes, self.column_major)]
        return [
            replace(problem, alpha=self.alpha, beta=self.beta, dtype=self.dtype, semiring=self.semiring)
            for problem in dict.fromkeys(problems)
        ]


@dataclass(frozen=True)
class TimingFlags:
    data: Annotated[str, Option(metavar="KIND,...", help=f"One or more of {', '.join(DISTRIBUTIONS)}.")] = "uniform"
    reps: Annotated[int, Option(min=1, max=10**5, metavar="N", help="The least number of timed trials.")] = 5
    warm: Annotated[bool, Option("--warm", help="Reuse one set of inputs, and do not flush the L2.")] = False
    hold: Annotated[float, Option(metavar="SECONDS", help="Also report the rate held for this long.")] = 0.0
    streams: Annotated[str | None, Option(metavar="1,2,4,8", help="Time from host to host, on so many streams.")] = None
    no_verify: Annotated[bool, Option("--no-verify", help="Time only; the status is 'unverified'.")] = False

    def methods(self, base: RunSettings, inputs: Path | None) -> list[RunSettings]:
        if not 0 <= self.hold <= LONGEST_WAIT:
            raise BadInput(f"--hold must be from 0 to {LONGEST_WAIT:,.0f} seconds, not {self.hold}")
        kinds = list(dict.fromkeys(kind.strip() for kind in self.data.split(",")))
        for kind in kinds:
            distribution(kind)
        if inputs is not None and kinds != ["uniform"]:
            raise BadInput("--inputs sets the data, so leave out --data")
        base = replace(base, inputs=inputs, reps=self.reps, warm=self.warm, hold=self.hold, verify=not self.no_verify)
        return [replace(base, data=kind, streams=count) for kind in kinds for count in self._stream_counts()]

    def _stream_counts(self) -> list[int] | list[None]:
        """One stream is always run, as the gain is over that."""
        if self.streams is None:
            return [None]
        if self.warm or self.hold:
            raise BadInput("--streams copies fresh inputs for every run, so leave out --warm and --hold")
        words = [word.strip() for word in self.streams.split(",")]
        if not all(re.fullmatch(r"[0-9]{1,3}", word) and 1 <= int(word) <= MOST_STREAMS for word in words):
            raise BadInput(f"--streams takes numbers from 1 to {MOST_STREAMS}, such as 1,2,4,8, not '{self.streams}'")
        return sorted({1, *map(int, words)})
