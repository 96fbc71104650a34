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
# The same for a `__device__` variable, at the start of a statement. A function has parentheses before any `=` or `{`.
_ATTRIBUTE = rf"alignas\s*\([^()]*\)|__attribute__\s*\({_PARENTHESES}\)"
_DEVICE_VARIABLE = re.compile(
    r"""^\#.*|"(?:\\.|[^"\\\n])*"|(?<=[;{}])(?P<before>(?:\s|^\#.*\n)*)"""
    rf"""(?P<declaration>(?:(?:static|volatile|{_ATTRIBUTE})\s*)*__device__\b"""
    rf"""(?P<declarators>(?:{_ATTRIBUTE}|\[[^\[\];]*\]|[^;={{}}()\[\]])*)(?P<value>=[^;]*|\{{[^;]*\}}\s*)?;)""",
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
            text += f' static {kind}& {name} = emulator::shared_variable<{kind}>("{name}", alignof({holder}));'
    return text


def _device_variable(match: re.Match[str], numbers: Iterator[int]) -> str:
    """Keep a variable's declaration, in a namespace, for its type and first value; the name becomes a reference."""
    declaration = match["declaration"]
    if not declaration or re.search(r"\b(const|constexpr|extern|inline|operator)\b", match["declarators"]):
        return match[0]
    if re.search(r"\bstatic\b", declaration) and not match["before"].endswith("\n"):  # it may be in a function
        return match[0]
    holder, bare = f"ladder_variable_{next(numbers)}", declaration
    while (shorter := re.sub(r"\{[^{}]*\}|\([^()]*\)", " ", bare)) != bare:
        bare = shorter
    text = f"{match['before']}namespace {holder} {{ {declaration} }}"
    for name in _declared_names(re.sub(r"=[^,;]*", "", bare)):
        image, kind = f"{holder}::{name}", f"decltype({holder}::{name})"
        is_zero = "false" if match["value"] else f"std::is_trivially_default_constructible_v<{kind}>"
        place = f'emulator::device_variable("the variable {name}", sizeof {image}, {is_zero} ? 0 : (void*)&{image})'
        text += f" static {kind}& {name} = *({kind}*){place};"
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
    text = _DEVICE_VARIABLE.sub(lambda match: _device_variable(match, numbers), text)
    return _SPACE.sub(lambda match: spaces.get(match[0], match[0]), text)
