"""Every failure that has a message for the user. Each carries the command's exit status."""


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


class LaunchError(KernelError):
    """The launch asks for more than the device has."""


class Crash(KernelError):
    """The kernel faulted. The process that ran it cannot be trusted again."""


class Hang(KernelError):
    """The kernel passed its time limit."""


class Misaligned(Crash):
    """The kernel gave an instruction an address that is not aligned as the instruction needs."""


class ToolUnavailable(Unavailable):
    """A tool that watches kernels, such as compute-sanitizer, does not work here for any kernel."""
