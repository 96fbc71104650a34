"""Flags that say which kernels, and how they are compiled."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.errors import BadInput
from harness.kernels.catalog import resolve
from harness.kernels.kernel import Kernel
from harness.kernels.user_file import with_launch
from harness.kernels.wrapped import Geometry
from harness.model.source import CompilerOptions, Mode


@dataclass(frozen=True)
class KernelFlags:
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="[KERNEL]...",
            help="A rung's name, a glob, a file's path, or FILE.py:FUNCTION. None: the GEMM ladder.",
        ),
    ] = None
    defines: Annotated[list[str] | None, Option("-D", metavar="NAME=VALUE", help="Define a macro.")] = None
    include_folders: Annotated[list[Path] | None, Option("-I", metavar="FOLDER", help="Look for headers here.")] = None
    fast_math: Annotated[bool, Option("--fast-math", help="Pass --use_fast_math to nvcc.")] = False
    ccbin: Annotated[str | None, Option(metavar="PATH", help="The host compiler, such as MSVC's cl.exe.")] = None
    entry: Annotated[
        str | None, Option(metavar="NAME", help="Which kernel of your file, with its template arguments.")
    ] = None
    block: Annotated[str | None, Option(metavar="X[,Y]", help="Threads in a block of your kernel.")] = None
    tile: Annotated[str | None, Option(metavar="ROWS,COLS", help="The part of C that one block computes.")] = None
    row_axis: Annotated[str | None, Option(metavar="x|y", help="The grid axis that walks rows. Default: y.")] = None
    grid: Annotated[
        str | None, Option(metavar="X[,Y[,Z]]", help="In place of --tile: blocks, such as 'ceil_div(M*N,256)'.")
    ] = None
    shared: Annotated[str | None, Option(metavar="BYTES", help="Dynamic shared memory of a block.")] = None
    multiple_of: Annotated[str | None, Option(metavar="M,N,K", help="Your kernel is only for such sizes.")] = None

    def macros(self) -> dict[str, str]:
        macros = {}
        for text in self.defines or []:
            if not (match := re.fullmatch(r"([A-Za-z_][A-Za-z0-9_]*)(?:=(.*))?", text)):
                raise BadInput(f"-D takes NAME=VALUE, not '{text}'")
            macros[match[1]] = "1" if match[2] is None else match[2]
        return macros

    def kernels(self) -> list[Kernel]:
        geometry = Geometry(self.entry, self.block, self.tile, self.row_axis, self.grid, self.shared)
        kernels = with_launch(resolve(self.names or []), geometry, self.multiple_of, self.options())
        return [kernel.with_params(self.macros()) for kernel in kernels]

    def named(self, kernels: list[Kernel]) -> list[str]:
        """Those that the user asked for one by one, not by a glob or by default."""
        paths = {Path(re.sub(r"(?<=\.py):\w+$", "", name)).resolve() for name in self.names or []}
        return [kernel.name for kernel in kernels if kernel.name in (self.names or []) or kernel.path in paths]

    def options(self, mode: Mode = "release") -> CompilerOptions:
        for folder in self.include_folders or []:
            if not folder.is_dir():
                raise BadInput(f"-I {folder}: there is no such folder")
        return CompilerOptions(tuple(self.include_folders or ()), self.fast_math, self.ccbin, mode)
