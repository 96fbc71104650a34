"""A function of a user's file: its name, its parameters and its code."""

import re
from dataclasses import dataclass

from harness.toolchain.cpp_parser import Parameter
from harness.toolchain.cpp_text import WORD


@dataclass(frozen=True)
class Signature:
    name: str  # with its namespaces
    template: tuple[Parameter, ...] | None
    parameters: tuple[Parameter, ...]
    head: str  # the code before its body
    body: str
    start: int = 0  # the offset of its body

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
        """The template parameters that have no default."""
        return [parameter for parameter in self.template or () if not parameter.default]

    def is_named(self, name: str) -> bool:
        """Match a name as --entry and --launcher take it: with or without namespaces and template arguments."""
        return f"::{self.name}".endswith(f"::{name.partition('<')[0].strip().lstrip(':')}")

    def instance(self, arguments: str = "") -> str:
        """Name the function in C++. `arguments` is empty, or in angle brackets."""
        return self.name + (arguments or ("" if self.template is None else "<>"))
