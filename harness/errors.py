"""Every failure that has a message for the user. Each carries the command's exit status."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class SourceLine:
    path: Path
    number: int


class LadderError(Exception):
    """The message names the cause and, where there is one, the next step."""

    exit_status = 1


class BadInput(LadderError, ValueError):
    """An argument, array or file that cannot be used."""

    exit_status = 2


class Unavailable(LadderError):
    """A needed tool or device is missing, or this device cannot run the kernel."""

    exit_status = 3


class KernelError(LadderError):
    """A kernel did not compile, could not be launched, crashed or hung."""


class CompileError(KernelError):
    """The compiler refused the source."""


class MissingHeader(CompileError):
    """The compiler refused the source, perhaps because a header was not found."""


class LaunchError(KernelError):
    """The launch asks for more than the device has."""

    def __init__(self, message: str, place: SourceLine | None = None) -> None:
        super().__init__(message)
        self.place = place

    def __str__(self) -> str:
        return f"{self.place.path.name}:{self.place.number}: {self.args[0]}" if self.place else self.args[0]


class Crash(KernelError):
    """The kernel faulted. The process that ran it cannot be trusted again."""


class Hang(KernelError):
    """The kernel passed its time limit."""


class Misaligned(Crash):
    """The kernel gave an instruction an address that is not aligned as the instruction needs."""


class ToolUnavailable(Unavailable):
    """A tool that watches kernels, such as compute-sanitizer, does not work here for any kernel."""


class Declined(Unavailable):
    """A user's launcher asserts, throws or launches nothing on this problem."""
