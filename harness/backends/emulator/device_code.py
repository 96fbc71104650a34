"""Blanks out the host code and the other kernels in a user's preprocessed files. No line moves.

So a `main`, a launch, a call to cuBLAS or a global with a constructor is neither compiled nor run.
"""

import re
from collections.abc import Callable
from pathlib import Path

from harness.backends.emulator.unsupported import require_supported
from harness.toolchain.cpp_text import is_balanced, without_directives
from harness.toolchain.pruning import pruned

# A line marker, with its line, its file and its flags, and the text up to the next one.
_SECTION = re.compile(r'^(# (\d+) "((?:\\.|[^"\\])*)"(.*)\n)((?:(?!# \d+ ").*\n)*)', re.MULTILINE)


def device_code(preprocessed: str, is_users: Callable[[str], bool]) -> str:
    """Keep what the kernel needs. Raise Unavailable if the emulator cannot run that."""
    sections = _SECTION.findall(preprocessed)
    system = {file for _, _, file, flags, _ in sections if flags.startswith(" 1 3")}
    users = set(filter(is_users, {file for _, _, file, _, _ in sections} - system))
    own = "".join(text for _, _, file, _, text in sections if file in users)
    if not is_balanced(without_directives(own)):
        return preprocessed  # the compiler will say where
    (kept,), result = pruned({Path(): own}, (), device_only=True).values(), []
    for marker, line, file, _, text in sections:
        if file in users:
            text, kept = kept[: len(text)], kept[len(text) :]
            require_supported(without_directives(text), Path(file).name, int(line))
        result += [marker, text]
    return "".join(result)
