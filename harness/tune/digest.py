"""Digests that say whether a stored time still holds: one of the source, and one of what it compiles to."""

import ast
import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path

from harness.backends.protocol import Backend
from harness.kernels.kernel import Kernel
from harness.model.device import Device
from harness.model.plan import Pass
from harness.model.problem import Problem
from harness.model.source import CompilerOptions
from harness.system.files import read_text
from harness.toolchain.cache import digest_of

# Any other field of a Problem counts only where it is set, so that a new field renames no journal.
_ALWAYS_NAMED = "m n k alpha beta trans_a trans_b lda ldb ldc op dtype semiring".split()  # noqa: SIM905
_LITERAL = r"""R"(\w*)\(.*?\)\2"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|//[ \t]*ladder:[^\n]*"""
_LITERAL_OR_GAP = re.compile(rf"({_LITERAL})|(?:[ \t]+|//(?![ \t]*ladder:)[^\n]*|/\*.*?\*/)+", re.DOTALL)


def bare_code(path: Path) -> bytes:
    """Returns a file without its comments, indentation and empty lines. `// ladder:` lines count as code."""
    text = read_text(path)
    if path.suffix == ".py":
        with suppress(SyntaxError, ValueError):  # its run will report that
            text = ast.unparse(ast.parse(text))
    else:
        text = _LITERAL_OR_GAP.sub(lambda match: match[1] or " ", text.replace("\\\n", ""))
        text = "\n".join(filter(None, map(str.strip, text.split("\n"))))
    return text.encode(errors="surrogateescape")


def _conditions(options: CompilerOptions, device: Device, problem: Problem) -> str:
    values = vars(replace(problem, alpha=1.0, beta=0.0))
    names = [each.name for each in fields(problem) if each.name in _ALWAYS_NAMED or values[each.name] != each.default]
    machine = ", ".join(map(repr, (options.as_flags(), device.name, sorted(device.versions.items()))))
    return f"{machine}, Problem({', '.join(f'{name}={values[name]!r}' for name in names)})"


def source_digest(
    kernel: Kernel, options: CompilerOptions, device: Device, problem: Problem, read: Callable[[Path], bytes]
) -> str:
    """Hashes the kernel's files as `read` gives them, its launch flags, the machine and the shape."""
    facts = f"({kernel.planner.fingerprint()}, {_conditions(options, device, problem)})"
    return hashlib.sha256(b"\0".join([facts.encode(), *map(read, kernel.files(options))])).hexdigest()[:16]


def compiled_digest(backend: Backend, kernel: Kernel, options: CompilerOptions, problem: Problem) -> str | None:
    """Hashes the machine code and the launch of each pass. Returns None if the back end cannot show all the code."""
    plan = kernel.plan(problem, backend.device, backend.load)
    parts: list[str | bytes] = [_conditions(options, backend.device, problem), repr(plan.scratch)]
    for step in plan.steps:
        if not isinstance(step, Pass) or (code := backend.machine_code(step.entry.source)) is None:
            return None
        entry = step.entry
        launch = (step.grid, entry.block3, entry.cluster3, entry.shared_bytes, step.arguments, step.starts_early)
        parts += [code, entry.name, repr(launch)]
    return digest_of(parts)[:16]
