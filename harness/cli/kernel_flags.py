"""Flags that say which kernels, and how they are compiled."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.data.catalog import resolve
from harness.data.kernel import Kernel
from harness.data.source import CompilerOptions, Mode
from harness.errors import BadInput


@dataclass(frozen=True)
class KernelFlags:
    names: Annotated[
        list[str] | None,
        Argument(metavar="[KERNEL]...", help="A rung's name, a glob, or a file's path. None: the GEMM ladder."),
    ] = None
    defines: Annotated[list[str] | None, Option("-D", metavar="NAME=VALUE", help="Define a macro.")] = None
    include_folders: Annotated[list[Path] | None, Option("-I", metavar="FOLDER", help="Look for headers here.")] = None
    fast_math: Annotated[bool, Option("--fast-math", help="Pass --use_fast_math to nvcc.")] = False
    ccbin: Annotated[str | None, Option(metavar="PATH", help="The host compiler, such as MSVC's cl.exe.")] = None

    def macros(self) -> dict[str, str]:
        macros = {}
        for text in self.defines or []:
            if not (match := re.fullmatch(r"([A-Za-z_][A-Za-z0-9_]*)(?:=(.*))?", text)):
                raise BadInput(f"-D takes NAME=VALUE, not '{text}'")
            macros[match[1]] = "1" if match[2] is None else match[2]
        return macros

    def kernels(self) -> list[Kernel]:
        return [kernel.with_params(self.macros()) for kernel in resolve(self.names or [])]

    def named(self, kernels: list[Kernel]) -> list[str]:
        """Those that the user asked for one by one, not by a glob or by default."""
        paths = {Path(name).resolve() for name in self.names or []}
        return [kernel.name for kernel in kernels if kernel.name in (self.names or []) or kernel.path in paths]

    def options(self, mode: Mode = "release") -> CompilerOptions:
        for folder in self.include_folders or []:
            if not folder.is_dir():
                raise BadInput(f"-I {folder}: there is no such folder")
        return CompilerOptions(tuple(self.include_folders or ()), self.fast_math, self.ccbin, mode)
