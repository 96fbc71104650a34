"""What a command tells its caller, as it goes and at its end."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from harness.api.kernel_options import KernelOptions
from harness.kernels.kernel import Kernel
from harness.model.device import Device
from harness.model.progress import Progress, silent
from harness.records.record import Record


class Listener:
    """This one keeps silent."""

    def reading(self, paths: Iterable[Path]) -> None:
        """Before anything runs: the files that the command reads."""

    def announce(self, device: Device) -> None:
        """The device that runs the kernels."""

    def remark(self, text: str) -> None:
        """Something that the user may not expect."""

    def progress(self) -> AbstractContextManager[Progress]:
        return nullcontext(silent)


@dataclass(frozen=True)
class Finished:
    record: Record
    text: str
    exit_status: int


def chosen_kernels(which: KernelOptions, listener: Listener, *inputs: Path, command: str = "check") -> list[Kernel]:
    """`command` is the one that a message proposes, if a file needs more flags."""
    listener.reading([*inputs, *(path for kernel in which.files() for path in kernel.files(which.compiler()))])
    return which.kernels(command)
