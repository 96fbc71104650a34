"""Blanks out the host code and the other kernels in a user's preprocessed files. No line moves.

So a `main`, a launch, a call to cuBLAS or a global with a constructor is neither compiled nor run.
"""

import re
from collections.abc import Callable
from pathlib import Path

from harness.toolchain.cpp_text import without_directives
from harness.toolchain.pruning import pruned

_MARKER = re.compile(r'^# \d+ "((?:\\.|[^"\\])*)"(.*)$', re.MULTILINE)


def device_code(preprocessed: str, is_users: Callable[[str], bool]) -> tuple[str, str]:
    """Return the whole text, and the user's code with all else blank. Their offsets agree."""
    markers = list(_MARKER.finditer(preprocessed))
    system = {marker[1] for marker in markers if marker[2].startswith(" 1 3")}
    users = set(filter(is_users, {marker[1] for marker in markers} - system))
    ends = [*(marker.start() for marker in markers[1:]), len(preprocessed)]
    spans = [(marker.end(), end) for marker, end in zip(markers, ends, strict=True) if marker[1] in users]
    (kept,) = pruned({Path(): "".join(preprocessed[start:end] for start, end in spans)}, (), device_only=True).values()
    whole, part, code, at = list(preprocessed), [" "] * len(preprocessed), without_directives(kept), 0
    for start, end in spans:
        whole[start:end], part[start:end] = kept[at : at + end - start], code[at : at + end - start]
        at += end - start
    return "".join(whole), "".join(part)
