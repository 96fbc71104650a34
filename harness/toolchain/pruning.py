"""Blanks the functions and namespaces of a user's files that a launcher or a kernel does not reach. No line moves.

So `main`, Python bindings and other kernels are not compiled, and neither their headers nor their errors matter.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from harness.toolchain.cpp_text import (
    DIRECTIVE,
    WORD,
    Declared,
    blanked,
    declarations,
    is_balanced,
    without_comments,
    without_directives,
)

_DEFINITION = re.compile(r"[ \t]*#[ \t]*define[ \t]+(\w+)(.*)", re.DOTALL)
_ALWAYS_NEEDED = re.compile(r"\boperator\b|::\s*~?\w+\s*\(")  # called without being named


def _blank_all_but_directives(text: str, spans: Iterable[tuple[int, int]]) -> str:
    result, code, visible = list(text), without_comments(text), set[int]()
    for line in DIRECTIVE.finditer(code):
        visible.update(range(*line.span()))
    for start, end in spans:
        first = end - len(DIRECTIVE.sub(lambda line: blanked(line[0]), code[start:end]).lstrip())
        result[first:end] = (text[at] if at in visible or text[at] == "\n" else " " for at in range(first, end))
    return "".join(result)


def pruned(texts: Mapping[Path, str], roots: Iterable[str]) -> dict[Path, str]:
    """`roots` are names. A file whose brackets pair up only once it is preprocessed stays whole."""
    codes = {path: without_directives(text) for path, text in texts.items()}
    macros: dict[str, str] = defaultdict(str)
    for line in DIRECTIVE.findall(without_comments("\n".join(texts.values()))):
        if defined := _DEFINITION.fullmatch(line):
            macros[defined[1]] += f" {defined[2]}"

    # A declaration is needed once one of its names, if it has any, and all of its namespaces have been used.
    waiting: dict[tuple[Path, Declared], set[str] | None] = {}
    reached = list(roots)
    for path, code in codes.items():
        reached += re.findall(r"\binline\s+namespace\s+\w+", code)
        if not is_balanced(code):
            reached.append(code)
            continue
        for each in declarations(code, 0, len(code)):
            names = set(re.findall(r"(\w+)\s*(?:<[^()]*>\s*)?\(", each.head))
            is_instance = re.match(r"\s*template\s+[^<\s]", code[each.start : each.end])
            if using := re.fullmatch(r"\s*using\s+[\w:]+::(\w+)\s*", each.head):
                waiting[path, each] = {using[1]}
            elif each.is_function and each.body and not (_ALWAYS_NEEDED.search(each.head) or names & set(macros)):
                waiting[path, each] = names
            elif each.body or is_instance or not each.is_function or names & {"static_assert", *macros}:
                waiting[path, each] = None

    used: set[str] = set()
    while True:
        for text in reached:  # which grows
            new = set(WORD.findall(text))
            if pasted := tuple(re.findall(r"(\w+)\s*##", text)):  # any name that starts so may be made
                new |= {name for names in waiting.values() for name in names or () if name.startswith(pasted)}
            reached += [macros[name] for name in new - used if name in macros]
            used |= new
        needed = [
            (path, each)
            for (path, each), names in waiting.items()
            if (names is None or names & used) and used >= set(WORD.findall(" ".join(each.namespaces)))
        ]
        if not needed:
            break
        reached = [codes[path][each.start : each.end] for path, each in needed]
        for key in needed:
            del waiting[key]
    spans = {path: [(each.start, each.end) for own, each in waiting if own == path] for path in texts}
    return {path: _blank_all_but_directives(text, spans[path]) for path, text in texts.items()}
