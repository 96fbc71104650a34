"""Turns preprocessed CUDA into C++ without moving a line."""

import itertools
import re
from collections.abc import Iterator

_PARENTHESES = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
# A string or a line marker, to be left alone; or a declaration from `__shared__` to its semicolon.
_SHARED = re.compile(
    r"""^\#.*|"(?:\\.|[^"\\\n])*"|(?P<declaration>(?:\b(?:extern|static|volatile|alignas\s*\([^()]*\)"""
    rf"""|__attribute__\s*\({_PARENTHESES}\))\s*)*\b__shared__\b[^;]*;)""",
    re.MULTILINE,
)
_SPACE = re.compile(r"""^#.*|\(\s*__noinline__|\b__(?:global|device|host|noinline)__\b""", re.MULTILINE)
_LINE_MARKER = re.compile(r"^#.*", re.MULTILINE)


def _declared_names(declaration: str) -> list[str]:
    """List the declared names: `float a[2][N], *b __attribute__((x));` gives a and b."""
    text = _LINE_MARKER.sub("", declaration)
    for brackets in (r"\[[^\[\]]*\]", r"\([^()]*\)", r"<[^<>]*>"):
        while (shorter := re.sub(brackets, " ", text)) != text:
            text = shorter
    text = re.sub(r"\b(__attribute__|alignas)\b", " ", text)
    return [words[-1] for part in text.split(",") if (words := re.findall(r"\w+", part))]


def _shared(declaration: str, numbers: Iterator[int]) -> str:
    """Turn each name into a reference to shared memory. A struct with the same members supplies the types."""
    holder = f"ladder_shared_{next(numbers)}"
    members = re.sub(r"\b(extern|static|__shared__)\b", "", declaration)
    dynamic = re.search(r"\bextern\b", declaration) is not None
    if dynamic:
        members = re.sub(r"\[\s*\]", "[1]", members)
    text = f"struct {holder} {{ {members} }};"
    for name in _declared_names(members):
        kind = f"decltype({holder}::{name})"
        if dynamic:
            text += f" auto* const {name} = reinterpret_cast<std::decay_t<{kind}>>(emulator::dynamic_shared());"
        else:
            place = f'emulator::shared_variable("{name}", sizeof({kind}), alignof({holder}))'
            text += f" static {kind}& {name} = *reinterpret_cast<{kind}*>({place});"
    return text


def rewrite(preprocessed: str, inline: bool = False) -> str:
    """Replace CUDA's keywords. `inline` forces device functions inline at any optimisation level."""
    numbers = itertools.count()
    spaces = {
        "__global__": "",
        "__host__": "",
        "__noinline__": "",
        "__device__": "__attribute__((always_inline))" if inline else "",
    }
    text = _SHARED.sub(lambda match: _shared(match[0], numbers) if match["declaration"] else match[0], preprocessed)
    return _SPACE.sub(lambda match: spaces.get(match[0], match[0]), text)
