"""Finds the __global__ functions in a user's source, and tells from its name what each parameter means."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from harness.errors import BadInput
from harness.model.problem import Operation

_NOT_CODE = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?\*/|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])*'""", re.DOTALL
)
PARENTHESES = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_DECORATIONS = r"d|dev|device|gpu|g|gmem|global|p|ptr|mat|matrix|vec|in|input|dim|size|data|buf"
_POINTERS = {"a": "A", "lhs": "A", "b": "B", "rhs": "B", "x": "x", "c": "C", "y": "y"}
_POINTERS |= dict.fromkeys(("out", "output", "result", "res"), "C")
_VALUES = {name.lower(): name for name in ("M", "N", "K", "alpha", "beta", "lda", "ldb", "ldc")}
_VALUES |= {"width": "N", "size": "N", "dim": "N", "rows": "M", "cols": "N"}
_EXPECTED = "A, B, C, M, N, K and optionally alpha, beta, lda, ldb, ldc (for a GEMV: A, x, y, M, N)"


def without_comments(text: str) -> str:
    """Comments and literals become spaces, so that nothing moves."""
    return _NOT_CODE.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), text)


def split_arguments(text: str) -> list[str]:
    """At the commas that no bracket encloses."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([{<") - (character in ")]}>")
        if character == "," and depth <= 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def _declared_name(parameter: str) -> str:
    words = re.findall(r"[A-Za-z_]\w*", re.split(r"[=\[]", parameter)[0])
    return words[-1] if words else parameter


def _role(parameter: str) -> str | None:
    """`d_A`, `matA` and `a_ptr` are all A."""
    name = _declared_name(parameter)
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+[0-9]*|[A-Z][0-9]*", name)]
    bare = "".join(word for word in words if not re.fullmatch(_DECORATIONS, word))
    roles = _POINTERS if re.search(r"[*\[]", parameter) else _POINTERS | _VALUES
    return roles.get("".join(words)) or roles.get(bare)


@dataclass(frozen=True)
class Signature:
    name: str  # with its namespaces
    template: tuple[str, ...] | None  # its parameters, as written
    parameters: tuple[str, ...]

    @property
    def plain_name(self) -> str:
        return self.name.rpartition("::")[2]

    @property
    def template_names(self) -> list[str]:
        """Of the template parameters that have no default."""
        needed = (parameter for parameter in self.template or () if "=" not in parameter)
        return ["float" if re.match(r"(typename|class)\b", item) else _declared_name(item) for item in needed]

    @property
    def op(self) -> Operation:
        return "gemv" if "x" in map(_role, self.parameters) else "gemm"

    def roles(self) -> tuple[str, ...]:
        """One for each parameter: A, B, C, M, N, K, alpha, beta, lda, ldb or ldc. A GEMV's x, y, N are B, C, K."""
        renamed = {"x": "B", "y": "C", "N": "K"} if self.op == "gemv" else {}
        roles = []
        for parameter in self.parameters:
            if (role := _role(parameter)) is None:
                raise BadInput(
                    f"cannot tell what '{_declared_name(parameter)}' of {self.name} is. "
                    f"Parameters are matched by name: {_EXPECTED}"
                )
            roles.append(renamed.get(role, role))
        sizes = {"M", "N", "K"} & set(roles)
        enough = sizes == {"M", "K"} if self.op == "gemv" else len(sizes) in (1, 3)
        if not (enough and {"A", "B", "C"} <= set(roles) and len(set(roles)) == len(roles) and "y" not in roles):
            found = ", ".join(map(_declared_name, self.parameters)) or "nothing"
            raise BadInput(f"{self.name} takes {found}; a kernel takes one each of {_EXPECTED}")
        return tuple(roles)


def _namespaces(code: str) -> list[str]:
    """Those that are open at the end of `code`."""
    scopes: list[str] = []
    for match in re.finditer(r"(?:\bnamespace\s+([\w:]+)\s*)?\{|\}", code):
        scopes = scopes[:-1] if match[0] == "}" else [*scopes, match[1]]
    return list(filter(None, scopes))


def signatures(text: str) -> Iterator[Signature]:
    code = re.sub(r"^[ \t]*#(?:\\\n|.)*", "", without_comments(text), flags=re.MULTILINE)
    for match in re.finditer(r"\b__global__\b([^;{}]*)\{", code):
        head = re.sub(rf"\b__\w+__\s*{PARENTHESES}", " ", match[1])
        if not (call := re.search(rf"([\w:]+)\s*({PARENTHESES})[^()]*$", head)):
            continue
        start = max(code.rfind(mark, 0, match.start()) for mark in ";{}") + 1
        template = re.search(r"\btemplate\s*<(.*)>", code[start : match.start()], re.DOTALL)
        yield Signature(
            "::".join([*_namespaces(code[:start]), call[1]]),
            tuple(split_arguments(template[1])) if template else None,
            tuple(part for part in split_arguments(call[2][1:-1]) if part != "void"),
        )
