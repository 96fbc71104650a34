"""The functions of a user's file, as its text shows them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from harness.toolchain.cpp_text import PARENTHESES, WORD, Declared, declarations, split_arguments

_TYPE_WORDS = {"const", "int", "long", "unsigned", "float", "double", "bool", "size_t", "cudaStream_t"}


@dataclass(frozen=True)
class Parameter:
    text: str

    @property
    def _declarator(self) -> str:
        return re.split(r"[=\[]", self.text)[0].strip()

    @property
    def name(self) -> str:
        """Empty if it has none."""
        found = re.search(r"(?<=[\s*&>])([A-Za-z_]\w*)$", self._declarator)
        return found[1] if found and found[1] not in _TYPE_WORDS else ""

    @property
    def type(self) -> str:
        return self._declarator.removesuffix(self.name)

    @property
    def default(self) -> str:
        return self.text.partition("=")[2].strip()

    @property
    def is_tensor(self) -> bool:
        return bool(re.search(r"\b(torch|at)\s*::\s*Tensor\b|^(const\s+)?Tensor\s*&?\s*$", self.type))

    @property
    def is_pointer(self) -> bool:
        return self.is_tensor or bool(re.search(r"[*\[]", self.text.partition("=")[0]))

    @property
    def is_type(self) -> bool:
        """Of a template."""
        return bool(re.match(r"(typename|class)\b", self.text))


@dataclass(frozen=True)
class Signature:
    name: str  # with its namespaces
    template: tuple[Parameter, ...] | None
    parameters: tuple[Parameter, ...]
    head: str  # all before its body
    body: str
    start: int  # of the body, in the code

    @property
    def plain_name(self) -> str:
        return self.name.rpartition("::")[2]

    @property
    def is_kernel(self) -> bool:
        return "__global__" in WORD.findall(self.head)

    @property
    def is_host(self) -> bool:
        return not {"__global__", "__device__"} & set(WORD.findall(self.head))

    @property
    def returns_tensor(self) -> bool:
        return bool(re.search(r"\bTensor\b", self.head.partition("(")[0]))

    @property
    def open_parameters(self) -> list[Parameter]:
        """Those of its template that have no default."""
        return [parameter for parameter in self.template or () if not parameter.default]

    def is_named(self, name: str) -> bool:
        """As --entry or --launcher would: with or without namespaces and template arguments."""
        return f"::{self.name}".endswith(f"::{name.partition('<')[0].strip().lstrip(':')}")

    def instance(self, arguments: str = "") -> str:
        """As C++ names it. `arguments` is empty, or in angle brackets."""
        return self.name + (arguments or ("" if self.template is None else "<>"))


def template_arguments(name: str | None) -> str:
    """`sgemm<8,8>` gives `<8,8>`."""
    return "".join((name or "").partition("<")[1:]).strip()


def _parameters(text: str) -> tuple[Parameter, ...]:
    return tuple(Parameter(" ".join(part.split())) for part in split_arguments(text) if part != "void")


def _signature(code: str, found: Declared) -> Signature | None:
    call = re.search(rf"([A-Za-z_][\w:]*)\s*({PARENTHESES})[^()]*$", found.head)
    if not (call and found.body and found.is_function):
        return None
    head = code[found.start : found.body]
    template = re.match(
        r"\s*template\s*<(.*)>",
        head[: head.rfind(call[2]) if call[2] in head else None].partition("__global__")[0],
        re.DOTALL,
    )
    return Signature(
        "::".join([*found.namespaces, call[1]]),
        _parameters(template[1]) if template else None,
        _parameters(call[2][1:-1]),
        head,
        code[found.body : found.end],
        found.body,
    )


def signatures(code: str) -> Iterator[Signature]:
    """`code` has no comments, literals or directives."""
    return filter(None, (_signature(code, found) for found in declarations(code, 0, len(code))))
