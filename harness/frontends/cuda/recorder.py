"""Runs a user's launcher against a stand-in for the CUDA runtime, and reads what it asked for."""

import re
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from harness.errors import Declined, Hang, Unavailable
from harness.model.device import Device
from harness.model.source import CompilerOptions
from harness.system.paths import STRUCT_HEADERS
from harness.toolchain.cache import cached_file
from harness.toolchain.cxx import find_cxx
from harness.toolchain.nvcc import EMULATED_ARCH, compile_host_code, find_nvcc
from harness.toolchain.ptx import PtxModule
from harness.toolchain.sources import STAND_INS

NATIVE = Path(__file__).parent / "native"
MADE_UP, BUFFER_SPAN, MOST_BUFFERS = 0x7ADD << 48, 2**40, 256  # as in recorder.cpp
TIME_LIMIT = 20.0  # seconds

Triple = tuple[int, int, int]


@dataclass(frozen=True)
class Value:
    """One argument of a launcher. It mirrors LadderValue in ladder_value.h."""

    integer: int = 0
    real: float = 0.0
    is_scalar: bool = False
    element: int = 0
    sizes: tuple[int, int] = (0, 0)
    strides: tuple[int, int] = (0, 0)

    def __str__(self) -> str:
        return ",".join(
            map(str, (self.integer, self.real, int(self.is_scalar), self.element, *self.sizes, *self.strides))
        )


class Request(msgspec.Struct, frozen=True, tag_field="kind", tag=str.lower):
    """A line of the recorder's log."""


class Launch(Request, frozen=True):
    kernel: str
    grid: Triple
    block: Triple
    shared_bytes: int
    most_shared_bytes: int  # as cudaFuncSetAttribute has set it; negative if it has not
    arguments: list[str]  # in hexadecimal
    callers: list[int]  # return addresses, from the start of the library
    cluster: Triple | None = None


class Allocate(Request, frozen=True):
    address: int
    nbytes: int


class Copy(Request, frozen=True):
    to: int
    source: int
    pitches: tuple[int, int]
    width: int
    height: int


class Fill(Request, frozen=True):
    to: int
    value: int
    pitch: int
    width: int
    height: int


class Upload(Request, frozen=True):
    to: int
    data: str


class Return(Request, frozen=True):
    address: int


class Unsupported(Request, frozen=True):
    action: str


class End(Request, frozen=True):
    pass


_DECODER = msgspec.json.Decoder(Launch | Allocate | Copy | Fill | Upload | Return | Unsupported | End)


def address_of(buffer: int) -> int:
    """Make up an address in the middle of the buffer's own span, so that an offset of either sign stays in it."""
    return MADE_UP + buffer * BUFFER_SPAN + BUFFER_SPAN // 2


def buffer_at(address: int) -> int | None:
    number = (address - MADE_UP) // BUFFER_SPAN
    return number if 0 <= number < MOST_BUFFERS else None


def compile_recorder(options: CompilerOptions) -> Path:
    """Build the program that runs a launcher's library."""
    source, *headers = files = (NATIVE / "recorder.cpp", STAND_INS / "ladder_value.h", STRUCT_HEADERS / "tensor_map.h")

    def build(program: Path) -> None:
        ccbin, code = ["-ccbin", options.ccbin] if options.ccbin else [], program.with_suffix(".o")
        folders = (f"-I{header.parent}" for header in headers)
        compile_host_code("the recorder", *ccbin, "-std=c++17", "-w", *folders, "--compile", source, "-o", code)
        find_cxx(options.ccbin).run(["-rdynamic", code, "-ldl", "-o", program])

    return cached_file("launcher", "recorder", build, find_nvcc().version, *(path.read_bytes() for path in files))


def _last_message(done: "subprocess.CompletedProcess[bytes]") -> str:
    lines = (done.stderr or done.stdout).decode(errors="replace").strip().splitlines()
    return re.sub(r".*: (?=Assertion)", "", lines[-1])[:200] if lines else ""


def unmangled(symbol: str) -> str:
    """Turn `_Z5checkPKci` into `check`. A name in a namespace stays mangled."""
    parts = re.match(r"_Z([0-9]+)(.*)", symbol)
    return parts[2][: int(parts[1])] if parts else symbol


def record(
    recorder: Path, library: Path, module: PtxModule, name: str, values: Sequence[Value], device: Device
) -> list[Request]:
    """Run the launcher in a process and a folder of its own, since launchers keep state in statics and write logs."""
    sizes = {
        kernel.name: "".join(f" {each.nbytes}" for each in kernel.parameters) for kernel in module.functions.values()
    }
    table = "".join(f"\n{kernel}:{numbers}" for kernel, numbers in sizes.items()) + "\n"
    card = (device.processors, device.shared_bytes, device.arch or EMULATED_ARCH)
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "ladder-requests")
        command = list(map(str, (recorder, library, log, *card, *values)))
        try:
            done = subprocess.run(command, input=table.encode(), capture_output=True, cwd=folder, timeout=TIME_LIMIT)
        except subprocess.TimeoutExpired:
            raise Hang(f"hung: the host code of {name} was still running after {TIME_LIMIT:g} s") from None
        whole_lines = log.read_bytes().split(b"\n")[:-1] if log.exists() else []
    requests: list[Request] = list(map(_DECODER.decode, whole_lines))
    last, words = requests[-1] if requests else None, _last_message(done)
    if isinstance(last, Unsupported):
        raise Unavailable(f"{name} {last.action}, so its launch cannot be recorded")
    if missing := re.search(r"undefined symbol: (\w+)", done.stderr.decode(errors="replace")):
        raise Unavailable(f"{name} needs {unmangled(missing[1])}, which neither its file nor the recorder has")
    if done.returncode in (-signal.SIGSEGV, -signal.SIGBUS):
        raise Unavailable(f"{name} crashed on the host, as it does if it reads or writes a matrix there")
    if not isinstance(last, End):
        raise Declined(f"{name} stops" + (f": {words}" if words else ""))
    if not any(isinstance(each, Launch | Fill | Copy) for each in requests):
        raise Declined(f"{name} launches nothing" + (f": {words}" if words else ""))
    return requests
