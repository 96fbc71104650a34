"""Makes a kernel of a file that declares no launch, or says which flags it lacks."""

import contextlib
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.errors import BadInput
from harness.kernels.grid import grid_for
from harness.kernels.kernel import Kernel
from harness.kernels.signature import Signature, signatures, split_arguments, without_comments
from harness.kernels.wrapped import Geometry, Wrapped
from harness.model.source import CompilerOptions
from harness.model.supported import SupportedProblems, parse_multiples
from harness.system.files import read_text
from harness.toolchain.sources import files_of


def _is_product(signature: Signature) -> bool:
    with contextlib.suppress(BadInput):
        return bool(signature.roles())
    return False


def _choose(path: Path, found: list[Signature], entry: str | None) -> Signature:
    if not found:
        raise BadInput(f"{path} defines no __global__ function, and neither do its headers (-I adds a folder of them)")
    names = ", ".join(dict.fromkeys(signature.name for signature in found))
    if entry:
        wanted = entry.partition("<")[0].strip().lstrip(":")
        found = [signature for signature in found if f"::{signature.name}".endswith(f"::{wanted}")]
        if not found:
            raise BadInput(f"{path} has no kernel named '{wanted}'; it has {names}")
    products = list(filter(_is_product, found)) or found[:1]
    if len(choices := dict.fromkeys(signature.name for signature in products)) > 1:
        raise BadInput(f"{path} has several kernels: add --entry with one of {', '.join(choices)}")
    return products[0]


def _without_locals(expression: str, before: str) -> str:
    """Flags are compiled after the file, where the launching function's own constants are out of scope."""

    def value(name: re.Match[str]) -> str:
        found = list(re.finditer(rf"\b(?:int|uint|unsigned|size_t|auto)\b[^;()]*?\b{name[0]}\s*=([^,;]+)", before))
        earlier = before[: found[-1].start(1)] if found else ""
        if earlier.count("{") <= earlier.count("}") or found[-1][1].count("(") != found[-1][1].count(")"):
            return name[0]
        text = _without_locals(found[-1][1].strip(), earlier.rpartition(name[0])[0])
        return text if text.isalnum() else f"({text})"

    return re.sub(r"\b[A-Za-z_]\w*", value, expression)


def _missing_flags(path: Path, code: str, signature: Signature, flags: Geometry) -> str:
    """What the file's own launch shows is filled in; the rest is left in capitals."""
    launch = re.search(rf"\b{signature.plain_name}\s*(<[^;{{}}]*?>)?\s*<<<(.*?)>>>", code, re.DOTALL)
    _, block, shared, *_ = [*(split_arguments(launch[2]) if launch else []), "", "", ""]
    if made := re.search(rf"\bdim3\b[^;]*?\b{re.escape(block)}\s*(?:=\s*(?:dim3)?\s*)?[({{]([^;]*?)[)}}]\s*[;,]", code):
        block = made[1] if block else ""
    block = re.sub(r"^\s*(?:dim3\s*[({]|{)(.*)[)}]\s*$", r"\1", block, flags=re.DOTALL)
    row = re.search(r"\b\w*[rR]ow\w*\s*=[^;,]*?\bblockIdx\.([xy])", code)
    arguments = launch[1] if launch and launch[1] else f"<{','.join(signature.template_names)}>"
    if launch:
        block, shared, arguments = (
            _without_locals(text, code[: launch.start()]) for text in (block, shared, arguments)
        )
    needs_entry = signature.template_names and "<" not in (flags.entry or "")
    lacking = {
        "--entry": signature.name + arguments if needs_entry else "",
        "--block": "" if flags.block else block or "X[,Y]",
        "--tile": "" if flags.tile or flags.grid else "ROWS" if signature.op == "gemv" else "ROWS,COLS",
        "--row-axis": "x" if row and row[1] == "x" and not flags.row_axis else "",
        "--shared": shared if shared not in ("", "0") and not flags.shared else "",
    }
    words = " ".join(f"{flag} {shlex.quote(''.join(value.split()))}" for flag, value in lacking.items() if value)
    return (
        f"{path} does not say how {signature.name} is launched. Add:\n    {words}\n"
        "--block is the threads in a block; --tile is the part of C that one block computes; --row-axis is the\n"
        "grid axis that walks its rows (default y). Values may use the file's macros and global constants."
    )


def _wrapped(kernel: Kernel, flags: Geometry, options: CompilerOptions) -> Kernel:
    assert kernel.path is not None
    path, texts = Path(kernel.path.name), [read_text(file) for file in files_of(kernel.path, options)]
    for flag, value in vars(flags).items():
        if value is not None and (not value.strip() or re.search(r'[\n\r;"#{}\\]|//|/\*', value)):
            raise BadInput(f"--{flag.replace('_', '-')} takes an expression, not {value!r}")
    if flags.row_axis not in (None, "x", "y"):
        raise BadInput(f"--row-axis is x or y, not '{flags.row_axis}'")
    if flags.grid:
        grid_for(flags.grid, dict.fromkeys("MNK", 1024))
    signature = _choose(path, [signature for text in texts for signature in signatures(text)], flags.entry)
    roles = signature.roles()
    _, bracket, arguments = (flags.entry or "").partition("<")
    if not (flags.block and (flags.tile or flags.grid)) or (signature.template_names and not bracket):
        raise BadInput(_missing_flags(path, without_comments("\n".join(texts)), signature, flags))
    if flags.tile and signature.op == "gemm" and "," not in flags.tile:
        raise BadInput(f"--tile takes ROWS,COLS, not '{flags.tile}'")
    entry = signature.name + (bracket + arguments or ("<>" if signature.template is not None else ""))
    block = re.sub(r"^([^,]*,[^,]*),\s*1\s*$", r"\1", flags.block)  # as in dim3(16, 16, 1)
    square = len({"M", "N", "K"} & set(roles)) == 1
    return replace(
        kernel,
        planner=Wrapped(signature.plain_name, roles, replace(flags, entry=entry, block=block)),
        op=signature.op,
        takes_strides=False,
        declares_launch=True,
        supported=SupportedProblems(square=square, has_alpha="alpha" in roles, has_beta="beta" in roles),
    )


def with_launch(
    kernels: Sequence[Kernel], flags: Geometry, multiple_of: str | None, options: CompilerOptions
) -> list[Kernel]:
    """The launch flags go to the files that declare none; `multiple_of` goes to every kernel."""
    if flags != Geometry() and all(kernel.declares_launch for kernel in kernels):
        given = next(flag for flag, value in vars(flags).items() if value is not None)
        raise BadInput(f"--{given.replace('_', '-')} is for a CUDA file with no LAUNCH line, and none was named")
    launched = [kernel if kernel.declares_launch else _wrapped(kernel, flags, options) for kernel in kernels]
    if multiple_of is None:
        return launched
    return [
        replace(k, supported=replace(k.supported, multiple_of=parse_multiples(multiple_of, k.op))) for k in launched
    ]
