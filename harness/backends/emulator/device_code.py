"""Blanks, in a user's preprocessed files, all that the kernel does not need: host code, and other kernels.

So a `main`, a launch, a call to cuBLAS or a global with a constructor is neither compiled nor run. No line moves.
"""

import re
from collections.abc import Callable, Iterator

from harness.toolchain.cpp_text import WORD, Declared, declarations, is_balanced, without_comments

_MARKER = re.compile(r'^# \d+ "((?:\\.|[^"\\])*)"(.*)$', re.MULTILINE)
_ON_DEVICE = re.compile(r"\b(__global__|__device__|__shared__|constexpr|visibility)\b")


def _names(found: Declared, code: str) -> set[str] | None:
    """What it declares, erring towards too much; None if it is needed without being named."""
    if re.search(r"\boperator\b|\bstatic_assert\b|\busing\s+namespace\b", found.head):
        return None
    if "visibility" in code[found.start : found.body or found.end]:  # exported to the harness
        return None
    if found.is_function:
        return set(WORD.findall(re.sub(r"<[^()]*>", "", found.head.partition("(")[0]))[-1:])
    text = code[found.start : found.end]
    if found.is_type:
        return set(WORD.findall(text if "enum" in found.head else found.head + text.rpartition("}")[2])) - _KEYWORDS
    return set(re.findall(r"(\w+)\s*(?:[=,;{\[<(]|__attribute__)", text))


_KEYWORDS = {
    "struct",
    "class",
    "union",
    "enum",
    "typedef",
    "using",
    "const",
    "float",
    "int",
    "unsigned",
    "public",
    "std",
}


def _for_the_host(found: Declared, code: str) -> bool:
    if _ON_DEVICE.search(code, found.start, found.body or found.end) or "static_assert" in found.head:
        return False
    if re.match(r"\s*(namespace\b|$)", found.head):
        return False
    return found.is_function or not (found.is_type or re.search(r"\bconst\b", found.head))


def _host_methods(found: Declared, code: str) -> Iterator[tuple[int, int]]:
    if found.is_type and found.body and "enum" not in found.head:
        for member in declarations(code, found.body + 1, code.rindex("}", found.start, found.end)):
            is_plain = code[member.end - 1] == "}" and not re.search(r"\)\s*:", member.head)  # no initialisers
            if member.is_function and member.body and _for_the_host(member, code) and is_plain:
                yield member.body + 1, member.end - 1


def _users_code(preprocessed: str, is_users: Callable[[str], bool]) -> str:
    """The same length, with everything else blank: other files, line markers and pragmas."""
    pieces, markers = [], list(_MARKER.finditer(preprocessed))
    system = {marker[1] for marker in markers if marker[2].startswith(" 1 3")}
    users = set(filter(is_users, {marker[1] for marker in markers} - system))
    for marker, following in zip(markers, [*markers[1:], None], strict=True):
        text = preprocessed[marker.end() : following.start() if following else None]
        pieces += [" " * len(marker[0]), text if marker[1] in users else " " * len(text)]
    code = "".join(pieces).rjust(len(preprocessed))
    return re.sub(r"^#.*", lambda line: " " * len(line[0]), code, flags=re.MULTILINE)


def device_code(preprocessed: str, is_users: Callable[[str], bool]) -> tuple[str, str]:
    """Returns the whole text, and the user's part of it alone; their offsets agree."""
    with_literals = _users_code(preprocessed, is_users)
    code = without_comments(with_literals)
    if not is_balanced(code):
        return preprocessed, ""  # the compiler will say where
    everything = list(declarations(code, 0, len(code)))
    waiting = {found: _names(found, code) for found in everything if not _for_the_host(found, code)}
    kept, used, gaps = set(), set[str](), list[tuple[int, int]]()
    while needed := [found for found, names in waiting.items() if names is None or names & used]:
        for found in needed:
            del waiting[found]
            kept.add(found)
            used.update(WORD.findall(code, found.start, found.end))
            gaps += _host_methods(found, code)
    gaps += [(found.start, found.end) for found in everything if found not in kept]
    whole, part = list(preprocessed), list(code)
    for start, end in gaps:
        for word in re.compile(r"\S+").finditer(with_literals, start, end):
            whole[word.start() : word.end()] = part[word.start() : word.end()] = " " * len(word[0])
    return "".join(whole), "".join(part)
