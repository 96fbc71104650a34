"""Results and the environment they were measured in, as a JSON file."""

import json
import math
import os
import types
import typing
from collections.abc import Mapping
from dataclasses import MISSING, asdict, dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

from harness.data.result import Result
from harness.data.source import read_text
from harness.errors import BadInput

FORMAT = 1


@dataclass(frozen=True)
class Record:
    environment: Mapping[str, Any]
    results: tuple[Result, ...]

    def to_json(self) -> str:
        """One result a line, so that two records diff well."""
        environment = json.dumps(_finite(self.environment), indent=2).replace("\n", "\n  ")
        results = ",\n    ".join(json.dumps(_finite(asdict(result))) for result in self.results)
        return f'{{\n  "format": {FORMAT},\n  "environment": {environment},\n  "results": [\n    {results}\n  ]\n}}\n'

    def save(self, path: Path) -> None:
        write_atomically(path, self.to_json())


def _finite(value: Any) -> Any:
    """JSON has no NaN or Infinity."""
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def require_writable(path: Path) -> None:
    """Called before a run, so that its results are not lost after it."""
    if path.is_dir():
        raise BadInput(f"cannot write {path}: it is a folder")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise BadInput(f"cannot write {path}: {folder} is not a writable folder")


def write_atomically(path: Path, content: str | bytes) -> None:
    """The file is either whole or as it was before."""
    data = content.encode() if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            path.write_bytes(data)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
        try:
            partial.write_bytes(data)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None


def _typed(value: Any, kind: Any, where: str) -> Any:
    """`value` as a `kind`. Unknown fields are left out, so that a format may gain some."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if value is None else _typed(value, arguments[0], where)
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        for field in fields(kind):
            if field.name not in value and field.default is MISSING and field.default_factory is MISSING:
                raise BadInput(f"{where} has no '{field.name}'")
        known = [field for field in fields(kind) if field.name in value]
        return kind(**{field.name: _typed(value[field.name], field.type, f"{where}.{field.name}") for field in known})
    if origin is tuple and isinstance(value, list):
        return tuple(_typed(item, arguments[0], f"{where}[{index}]") for index, item in enumerate(value))
    if kind is float and type(value) in (int, float) and abs(value) < math.inf:
        return value
    if (origin is Mapping and isinstance(value, dict)) or (origin is typing.Literal and value in arguments):
        return value
    if kind is not float and type(value) is kind:
        return value
    raise BadInput(f"{where} cannot be {json.dumps(value)[:40]}")


def load_record(path: Path) -> Record:
    try:
        content = json.loads(read_text(path))
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not a record: it is not whole JSON ({error})") from None
    version = content.get("format") if isinstance(content, dict) else None
    if type(version) is not int or version < 1:
        raise BadInput(f"{path} is not a record: it has no format number")
    if version > FORMAT:
        raise BadInput(f"{path} has format {version}, and this gemm-ladder reads up to {FORMAT}: upgrade it")
    try:
        record: Record = _typed(content, Record, "record")
        for result in record.results:
            _ = result.problem  # checks the sizes
    except BadInput as error:
        raise BadInput(f"{path} is damaged: {error}") from None
    return record
