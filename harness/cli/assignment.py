"""ladder.toml in the working folder: flags for `check` and `bench`, stated once."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import msgspec

from harness.api.kernel_options import KernelOptions
from harness.cli.console import say
from harness.errors import BadInput
from harness.kernels.flags import LaunchFlags
from harness.system.files import read_input

FILE = Path("ladder.toml")
LARGEST_FILE = 2**20
_FOR_CHECK = ("require", "skip", "only")
_KEYS = (*_FOR_CHECK, *(each.name.replace("_", "-") for each in fields(LaunchFlags)))


@dataclass(frozen=True)
class Assignment:
    values: dict[str, str]  # by flag, as it would be typed

    def listed(self, key: str, given: list[str] | None) -> list[str]:
        return given or ([self.values[key]] if key in self.values else [])

    def under(self, which: KernelOptions) -> KernelOptions:
        """Fill in the flags that the command line leaves unset."""
        launch = {key.replace("-", "_"): value for key, value in self.values.items() if key not in _FOR_CHECK}
        unset: dict[str, Any] = {name: value for name, value in launch.items() if getattr(which, name) is None}
        return replace(which, **unset)


def read_assignment(which: KernelOptions) -> Assignment:
    """Read the file, and say what it sets. It is for a user's files, so a command that names none ignores it."""
    if not (FILE.is_file() and any(Path(str(name)).suffix for name in which.names or ())):
        return Assignment({})
    text = read_input(FILE, LARGEST_FILE, "an assignment")
    try:
        stated = msgspec.toml.decode(text, type=dict[str, str | int | list[str | int]])
    except msgspec.DecodeError as error:
        raise BadInput(f"{FILE}: {error}") from None
    if unknown := [key for key in stated if key not in _KEYS]:
        raise BadInput(f"{FILE}: there is no key named '{unknown[0]}'; there are {', '.join(_KEYS)}")
    values = {key: ",".join(map(str, each)) if isinstance(each, list) else str(each) for key, each in stated.items()}
    values = {key: value for key, value in values.items() if value}
    say(f"From {FILE}: " + " ".join(f"--{key} {value}" for key, value in values.items()))
    return Assignment(values)
