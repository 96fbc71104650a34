"""Checks that a Python file has the function that was named, without running the file."""

import ast
from pathlib import Path

from harness.errors import BadInput
from harness.kernels.function import Function
from harness.kernels.kernel import Kernel


def _require_function(path: Path, name: str) -> None:
    try:
        tree = ast.parse(path.read_bytes(), path.name)
    except (SyntaxError, ValueError):
        return  # as with a .cu file, its run reports that it does not compile
    defined = [node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    assigned = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    imported = [node.asname or node.name for node in ast.walk(tree) if isinstance(node, ast.alias)]
    if not name or (name not in (*defined, *assigned, *imported) and "*" not in imported):
        raise BadInput(f"name one of its functions, as {path}:FUNCTION; it has {', '.join(defined) or 'none'}")


def open_function(path: Path, name: str) -> Kernel:
    _require_function(path, name)
    return Kernel(f"{path.stem}:{name}", Function(path.resolve(), name), path.resolve(), ceiling="")
