"""What every front end provides."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.kernels.kernel import Kernel
from harness.model.source import CompilerOptions


def _as_opened(file: Kernel, options: CompilerOptions, command: str) -> list[Kernel]:
    return [file]


@dataclass(frozen=True)
class FrontEnd:
    """A file is read in two steps, so that commands can list and hand out files without compiling any.

    `open` takes the file's path and the name that follows it after a colon, if any. It runs no compiler. `kernels`
    takes what `open` gave, with the user's flags and macros added, and returns the file's kernels with their planners.
    Its last argument is the command that its messages propose.
    """

    accepts: Callable[[Path], bool]
    open: Callable[[Path, str], Kernel]
    kernels: Callable[[Kernel, CompilerOptions, str], list[Kernel]] = _as_opened
    takes_function_name: bool = False  # it is named as FILE:FUNCTION
