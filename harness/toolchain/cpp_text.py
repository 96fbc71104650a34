"""The lexical level of C++: comments, literals, directives, words and brackets. cpp_parser.py reads the grammar."""

import re
from pathlib import Path

WORD = re.compile(r"[A-Za-z_]\w*")
DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|.)*", re.MULTILINE)

_NOT_CODE = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?\*/|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])*'""", re.DOTALL
)
_PUNCTUATION = re.compile(r"<<|<=|>=|->|[][(){}<>,;]")
_PAIRS = {pair[0]: re.compile(f"[{re.escape(pair)}]") for pair in ("()", "[]", "{}")}


def blanked(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def without_comments(text: str) -> str:
    """Blank out comments and literals. Spaces replace them, so that nothing moves."""
    return _NOT_CODE.sub(lambda match: blanked(match[0]), text)


def without_directives(text: str) -> str:
    """Blank out directives, comments and literals."""
    return DIRECTIVE.sub(lambda line: blanked(line[0]), without_comments(text))


def past_bracket(code: str, opening: int) -> int | None:
    """Return the offset after the bracket that closes this one. A `<` that is a comparison has none."""
    if code[opening] == "<":
        end = find_outside_brackets(code, opening + 1, ">;{})]")
        return end + 1 if code[end : end + 1] == ">" else None
    depth = 0
    for bracket in _PAIRS[code[opening]].finditer(code, opening):
        if not (depth := depth + (1 if bracket[0] == code[opening] else -1)):
            return bracket.end()
    return None


def find_outside_brackets(code: str, start: int, marks: str) -> int:
    """Return the offset of the first of these punctuation marks that no bracket encloses, or else the code's end."""
    while mark := _PUNCTUATION.search(code, start):
        if mark[0] in marks:
            return mark.start()
        is_opening = mark[0] in _PAIRS or (mark[0] == "<" and ("," in marks or ">" in marks))
        start = (is_opening and past_bracket(code, mark.start())) or mark.end()
    return len(code)


def split_arguments(text: str) -> list[str]:
    """Split a list at the commas that no bracket encloses."""
    comma = find_outside_brackets(text, 0, ",")
    return [text[:comma].strip(), *split_arguments(text[comma + 1 :])] if text.strip() else []


def is_balanced(code: str) -> bool:
    return code.count("{") == code.count("}")


def quoted(path: Path) -> str:
    """Write a path as a string literal."""
    return '"' + re.sub(r'(["\\])', r"\\\1", path.as_posix()) + '"'
