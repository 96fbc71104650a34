"""The planner for a user's own launcher. Its calls to the CUDA runtime are recorded, and become a plan."""

import functools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from harness.errors import LadderError, LaunchError, SourceLine
from harness.frontends.cuda.recorder import (
    NATIVE,
    Allocate,
    Copy,
    Fill,
    Launch,
    Request,
    Return,
    Upload,
    Value,
    address_of,
    buffer_at,
    compile_recorder,
    record,
    unmangled,
)
from harness.kernels.planners import Entries, Origin, Planner, Role, role_values
from harness.model.device import Device
from harness.model.plan import Argument, Pass, Plan, Pointer, ceil_div
from harness.model.problem import Problem
from harness.model.source import LAUNCHER_CALL, CompilerOptions, Source
from harness.operations.catalog import operation_for
from harness.system.files import read_text
from harness.system.paths import SUPPORT
from harness.system.threads import in_parallel
from harness.toolchain.addr2line import source_lines
from harness.toolchain.nvcc import EMULATED_ARCH, compile_launcher
from harness.toolchain.ptx import PtxFunction, module_in, offsets_of
from harness.toolchain.sources import own_texts

BYTES_KERNELS = SUPPORT / "bytes.cu"
DEFAULT_SHARED_BYTES = 48 * 1024  # the most that a launch gets without cudaFuncSetAttribute
UPLOAD_BYTES = 1024  # as in bytes.cu


def _value(role: Role, problem: Problem) -> Value:
    if not isinstance(role, str):
        return Value(int(role), role)
    if role not in problem.operands:
        number = role_values(problem)[role]
        return Value(real=number, is_scalar=True) if role in ("alpha", "beta") else Value(int(number), number)
    operand = problem.operands[role]
    layout, is_vector = operand.layout, operation_for(problem).output_is_vector and role != "A"
    return Value(
        address_of("ABC".index(role)),
        element=operand.element.torch_type,
        sizes=(layout.rows, -1 if is_vector else layout.cols),
        strides=(layout.row_stride, layout.col_stride),
    )


@functools.cache
def _built(source: Source, options: CompilerOptions, arch: int) -> list[Path]:
    """Build the recorder and the launcher's library."""
    builds = [functools.partial(compile_recorder, options), functools.partial(compile_launcher, source, options, arch)]
    return in_parallel(lambda build: build(), builds)


@functools.cache
def _place(library: Path, callers: tuple[int, ...], users_files: frozenset[Path]) -> SourceLine | None:
    """Find a launch's line: the innermost call in the user's code. A kernel's stub has the kernel's line instead."""
    lines = source_lines(library, 0, callers)
    own = [line for caller in callers for line in lines[caller] if line.path in users_files]
    texts = {line.path: read_text(line.path).split("\n") for line in own}
    launches = (
        line
        for line in own
        if re.search(r">>>|<<<|aunch", " ".join(texts[line.path][max(line.number - 4, 0) : line.number]))
    )
    return next(launches, own[-1] if own else None)


def _require_valid(launch: Launch, function: PtxFunction, cluster: tuple[int, ...], place: SourceLine | None) -> None:
    """Refuse what the CUDA runtime would refuse. The device's own limits are checked elsewhere."""
    threads, most = math.prod(launch.block), function.directive("maxntid")
    allowed = DEFAULT_SHARED_BYTES if launch.most_shared_bytes < 0 else launch.most_shared_bytes
    if most and threads > math.prod(most):
        raise LaunchError(
            f"the launch has {threads} threads per block; __launch_bounds__ allows {math.prod(most)}", place
        )
    if launch.shared_bytes > allowed:
        raise LaunchError(
            f"the launch asks for {launch.shared_bytes:,} bytes of dynamic shared memory, and may have {allowed:,}: "
            "cudaFuncSetAttribute raises that, up to the card's limit",
            place,
        )
    if any(blocks % max(size, 1) for blocks, size in zip(launch.grid, cluster, strict=True)):
        raise LaunchError(f"the grid {launch.grid} is not a whole number of clusters of {cluster}", place)


@dataclass(frozen=True)
class _Replay:
    """Turns the recorded requests into passes."""

    source: Source
    library: Path
    options: CompilerOptions
    entry: Entries
    buffers: Mapping[int, str]  # by number

    def word(self, word: int) -> Argument:
        number = buffer_at(word)
        if number is None or number not in self.buffers:
            return np.uint64(word)
        return Pointer(self.buffers[number], word - address_of(number))

    def words(self, data: bytes) -> tuple[Argument, ...]:
        """Split the bytes into 64-bit words, since a made-up address may be anywhere: in a struct or a tensor map."""
        return tuple(map(self.word, np.frombuffer(data + bytes(-len(data) % 8), np.uint64).tolist()))

    def launch(self, launch: Launch) -> Pass:
        function = module_in(self.library.with_name("kernel.ptx")).functions[launch.kernel]
        place = _place(self.library, tuple(launch.callers), _users_files(self.source.path, self.options))
        cluster = launch.cluster or function.directive("reqnctapercluster")
        _require_valid(launch, function, cluster or (1, 1, 1), place)
        offsets, end = offsets_of(function.parameters)
        block = bytearray(end)
        for offset, data in zip(offsets, map(bytes.fromhex, launch.arguments), strict=True):
            block[offset : offset + len(data)] = data
        kernel = replace(
            self.entry.load(self.source, launch.kernel),
            block=launch.block[:2],
            block_depth=launch.block[2],
            shared_bytes=launch.shared_bytes,
            cluster=cluster,
            cluster_blocks=math.prod(cluster or ()),
            parameter_offsets=tuple(offsets),
        )
        return Pass(kernel, launch.grid, self.words(bytes(block)), place)

    def move(self, to: int, to_pitch: int, source: int, source_pitch: int, width: int, height: int, byte: int) -> Pass:
        kernel = self.entry("move_bytes", BYTES_KERNELS)
        blocks = min(ceil_div(width * height, 64 * kernel.threads), 4096)
        return Pass(kernel, (blocks,), (*map(self.word, (to, to_pitch, source, source_pitch, width, height)), byte))

    def passes(self, request: Request) -> Iterator[Pass]:
        match request:
            case Launch():
                yield self.launch(request)
            case Copy(to=to, source=source, pitches=(to_pitch, source_pitch)):
                yield self.move(to, to_pitch, source, source_pitch, request.width, request.height, 0)
            case Fill():
                yield self.move(request.to, request.pitch, 0, 0, request.width, request.height, request.value)
            case Upload():
                data = bytes.fromhex(request.data)
                for start in range(0, len(data), UPLOAD_BYTES):
                    piece = data[start : start + UPLOAD_BYTES]
                    arguments = (
                        self.word(request.to + start),
                        np.uint64(len(piece)),
                        *self.words(piece.ljust(UPLOAD_BYTES, b"\0")),
                    )
                    yield Pass(self.entry("upload_bytes", BYTES_KERNELS), (1,), arguments)


@functools.cache
def _users_files(path: Path, options: CompilerOptions) -> frozenset[Path]:
    return frozenset(own_texts(path, options))


@dataclass(frozen=True)
class Stop:
    """One launch, copy or memset on a path through a launcher, without what follows from the sizes."""

    name: str
    symbol: str = ""  # a kernel's mangled name
    place: SourceLine | None = None
    block: tuple[int, int, int] | None = None
    is_deep: bool = False  # its grid has several blocks along z, as where K is split
    is_repeated: bool = False

    def __str__(self) -> str:
        return f"{self.name} ({self.place.path.name}:{self.place.number})" if self.place else self.name


@dataclass(frozen=True)
class Recorded(Planner):
    launcher: str  # with its namespaces and template arguments
    roles: tuple[Role, ...]
    parameters: tuple[str, ...] = field(repr=False)
    options: CompilerOptions = field(repr=False)
    is_overloaded: bool = field(repr=False)
    companions: tuple[tuple[Path, str], ...] = field(repr=False)  # other sources, with the needed text of each
    constants: tuple[int, ...] = field(repr=False)  # the whole numbers in its host code

    def origin(self) -> Origin:
        others = "".join(f", with {path.name}" for path, _ in self.companions)
        return Origin("launcher", f"its launcher, {self.launcher}{others}")

    def files(self) -> list[Path]:
        return [path for path, _ in self.companions]

    def expressions(self) -> str:
        return self.launcher

    def binding(self) -> dict[str, Role]:
        return dict(zip(self.parameters, self.roles, strict=True))

    def around(self) -> tuple[str, str]:
        header, call = (NATIVE / "call.cuh").as_posix(), f"{LAUNCHER_CALL}({self.launcher})"
        if self.is_overloaded:
            call = f"{LAUNCHER_CALL}_OVERLOADED({len(self.roles)}, {self.launcher})"
        others = "".join(text for _, text in self.companions)
        return f'#include "{header}"', f'{others}#line 1 "<the call of the launcher>"\n{call}\n'

    def _route(self, problem: Problem, device: Device, entry: Entries) -> tuple[Stop, ...] | LadderError:
        try:
            passes = self(problem, device, entry).passes
            for step in passes:
                step.require_fit(device)
        except LadderError as error:
            return error
        stops = [
            Stop(unmangled(step.entry.name), step.entry.name, step.place, step.entry.block3, step.grid3[2] > 1)
            if step.entry.source.is_users
            else Stop("a copy or a memset")
            for step in passes
            if not step.is_empty
        ]
        return tuple(replace(stop, is_repeated=stops.count(stop) > 1) for stop in dict.fromkeys(stops))

    def routes(
        self, problems: Sequence[Problem], device: Device, entry: Entries
    ) -> list[tuple[Stop, ...] | LadderError]:
        """Return the path that each problem takes, or the error that planning it would raise."""
        return [self._route(problem, device, entry) for problem in problems]

    def __call__(self, problem: Problem, device: Device, entry: Entries) -> Plan:
        before, after = self.around()
        source = entry.source(before=before, after=after)
        recorder, library = _built(source, self.options, device.arch or EMULATED_ARCH)
        values = [_value(role, problem) for role in self.roles]
        requests = record(recorder, library, module_in(library.with_name("kernel.ptx")), self.launcher, values, device)

        allocated = {buffer_at(each.address) or 0: each.nbytes for each in requests if isinstance(each, Allocate)}
        names = dict(enumerate("ABC")) | {number: f"allocation {number - 2}" for number in allocated}
        for returned in (buffer_at(each.address) for each in requests if isinstance(each, Return)):
            if "C" not in self.roles and returned in allocated:
                names[returned] = "C"
                del allocated[returned]
        replay = _Replay(source, library, self.options, entry, names)
        steps = tuple(step for request in requests for step in replay.passes(request))
        return Plan(steps, {names[number]: nbytes for number, nbytes in allocated.items()})
