"""As much of C++ as can be read from its text: comments, brackets, and the declarations of a scope."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_NOT_CODE = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?\*/|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])*'""", re.DOTALL
)


DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|.)*", re.MULTILINE)
PARENTHESES = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"


def without_comments(text: str) -> str:
    """Comments and literals become spaces, so that nothing moves."""
    return _NOT_CODE.sub(lambda match: blanked(match[0]), text)


def without_directives(text: str) -> str:
    """Nor comments and literals."""
    return DIRECTIVE.sub(lambda line: blanked(line[0]), without_comments(text))


def split_arguments(text: str, brackets: str = "([{<") -> list[str]:
    """At the commas that no bracket encloses."""
    parts, depth, closing = [""], 0, brackets.translate(str.maketrans("([{<", ")]}>"))
    for character in text:
        depth += (character in brackets) - (character in closing)
        if character == "," and depth <= 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


_SCOPE = re.compile(r"\s*(?:(?:inline\s+)?namespace\b[^=]*|extern\s*)")  # before a brace; "C" is blank by now


_ATTRIBUTE = re.compile(
    rf"\b(?:__attribute__|__launch_bounds__|__cluster_dims__|__maxnreg__|__align__|__declspec|alignas|decltype|noexcept)\s*{PARENTHESES}"
)


WORD = re.compile(r"[A-Za-z_]\w*")


@dataclass(frozen=True)
class Declared:
    start: int
    end: int
    body: int | None  # where its first brace is
    head: str  # up to there, without `template <...>` and attributes
    namespaces: tuple[str, ...] = ()

    @property
    def is_function(self) -> bool:
        if re.match(r"[^(]*\bconst\b[^(]*\(\s*[0-9]", self.head):  # const int TILE(16);
            return False
        return bool(re.match(r"[^=]*(\boperator\b|\()", self.head)) and not re.match(r"\s*(typedef|using)\b", self.head)

    @property
    def is_type(self) -> bool:
        return not self.is_function and bool(re.search(r"\b(struct|class|union|enum|typedef|using)\b", self.head))


def _head(text: str) -> str:
    while opening := re.search(r"\btemplate\s*<", text):
        depth, end = 1, opening.end()
        while depth and end < len(text):
            depth, end = depth + (text[end] == "<") - (text[end] == ">"), end + 1
        text = text[: opening.start()] + text[end:]
    return _ATTRIBUTE.sub(" ", text)


def declarations(code: str, start: int, end: int) -> Iterator[Declared]:
    """Those of one scope, and of the namespaces in it."""
    depth, body, scopes = 0, None, list[str]()
    for token in re.compile(r"[{}();]").finditer(code, start, end):
        mark, place = token[0], token.start()
        if depth == 0 and (mark == "}" or (mark == "{" and _SCOPE.fullmatch(code, start, place))):
            named = re.search(r"\bnamespace\s+([\w:]+)", code[start:place])
            scopes = scopes[:-1] if mark == "}" else [*scopes, named[1] if named else ""]
            start, body = place + 1, None
            continue
        if mark == "{" and depth == 0 and body is None:
            body = place
        depth += (mark in "{(") - (mark in "})")
        if depth == 0 and mark in ";}":
            found = Declared(start, place + 1, body, _head(code[start : body or place]), tuple(filter(None, scopes)))
            in_initialisers = mark == "}" and re.compile(r"\s*[,{]").match(code, place + 1)
            if mark == ";" or (found.is_function and not in_initialisers):
                yield found
                start, body = place + 1, None


def blanked(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def quoted(path: Path) -> str:
    """As a string literal."""
    return '"' + re.sub(r'(["\\])', r"\\\1", path.as_posix()) + '"'


def is_balanced(code: str) -> bool:
    return code.count("{") == code.count("}") and code.count("(") == code.count(")")
