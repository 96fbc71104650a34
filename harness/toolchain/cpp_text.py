"""The lexical level of C++: comments, literals, directives, words and brackets. cpp_parser.py reads the grammar."""

import itertools
import re
from pathlib import Path

WORD = re.compile(r"[A-Za-z_]\w*")
DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|.)*", re.MULTILINE)

_NOT_CODE = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?\*/|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])*'""", re.DOTALL
)
_PUNCTUATION = re.compile(r"<<|<=|>=|->|[][(){}<>,;]")
_CLOSING = {"(": ")", "[": "]", "{": "}", "<": ">"}
_PAIRS = {each: re.compile(f"[{re.escape(each + _CLOSING[each])}]") for each in "([{"}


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
    depth, at, bracket = 0, opening, code[opening]
    while mark := _PAIRS.get(bracket, _PUNCTUATION).search(code, at):
        at, depth = mark.end(), depth + (mark[0] == bracket) - (mark[0] == _CLOSING[bracket])
        if not depth:
            return at if mark[0] == _CLOSING[bracket] else None  # it began with `<<` or `<=`
        if bracket == "<" and mark[0] in ";{})]":
            break
        if bracket == "<" and mark[0] in _PAIRS:  # angles within other brackets are comparisons or shifts
            at = past_bracket(code, mark.start()) or len(code)
    return None


def find_outside_brackets(code: str, start: int, marks: str) -> int:
    """Return the offset of the first of these punctuation marks that no bracket encloses, or else the code's end."""
    while mark := _PUNCTUATION.search(code, start):
        if mark[0] in marks:
            return mark.start()
        start = (mark[0] in _CLOSING and past_bracket(code, mark.start())) or mark.end()
    return len(code)


def split_arguments(text: str) -> list[str]:
    """Split a list at the commas that no bracket encloses."""
    commas = [-1]
    while text[commas[-1] + 1 :].strip():
        commas.append(find_outside_brackets(text, commas[-1] + 1, ","))
    return [text[before + 1 : after].strip() for before, after in itertools.pairwise(commas)]


def is_balanced(code: str) -> bool:
    return code.count("{") == code.count("}")


def quoted(path: Path) -> str:
    """Write a path as a string literal."""
    return '"' + re.sub(r'(["\\])', r"\\\1", path.as_posix()) + '"'
