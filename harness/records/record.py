"""Results and the environment they were measured in, as a JSON file."""

import json
import math
import os
import sys
import types
import typing
from collections.abc import Mapping
from dataclasses import MISSING, Field, asdict, dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

from harness.errors import BadInput
from harness.model.result import Result
from harness.model.source import read_text

FORMAT = 1
LARGEST_FILE = 2**28  # bytes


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


def _stands_for_default(value: dict[str, Any], field: Field[Any]) -> bool:
    """Other programs write null for an empty text or list."""
    return value[field.name] is None and (field.default in ("", ()) or field.default_factory is dict)


def typed(value: Any, kind: Any, where: str) -> Any:
    """`value` as a `kind`. Unknown fields are left out, so that a format may gain some."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if value is None else typed(value, arguments[0], where)
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        for field in fields(kind):
            if field.name not in value and field.default is MISSING and field.default_factory is MISSING:
                raise BadInput(f"{where} has no '{field.name}'")
        known = [field for field in fields(kind) if field.name in value and not _stands_for_default(value, field)]
        return kind(**{field.name: typed(value[field.name], field.type, f"{where}.{field.name}") for field in known})
    if origin is tuple and isinstance(value, list | tuple):
        return tuple(typed(item, arguments[0], f"{where}[{index}]") for index, item in enumerate(value))
    if kind is float and type(value) in (int, float) and abs(value) <= sys.float_info.max:
        return value
    if kind is int and type(value) in (int, float) and abs(value) < 2**63 and value == int(value):
        return int(value)  # 1024.0, from a program that has only floats
    if origin is Mapping and isinstance(value, dict):
        return value if arguments[1] in (Any, str) else {key: typed(value[key], arguments[1], where) for key in value}
    if (kind in (str, bool) and type(value) is kind) or (origin is typing.Literal and value in arguments):
        return value
    raise BadInput(f"{where} cannot be {json.dumps(value)[:40]}")


def _require_sense(result: Result, where: str) -> None:
    _ = result.problem  # checks the sizes
    for name in ("min_ms", "median_ms", "spread", "trials", "gflops"):
        if (getattr(result, name) or 0) < 0:
            raise BadInput(f"{where}.{name} is negative")


def load_record(path: Path) -> Record:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise BadInput(f"{path} is larger than {LARGEST_FILE // 2**20} MiB, the limit for a record")
        text = read_text(path)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not a record: it is not whole JSON ({error})") from None
    version = content.get("format") if isinstance(content, dict) else None
    if not isinstance(version, int | float) or isinstance(version, bool) or not version >= 1:
        raise BadInput(f"{path} is not a record: it has no format number")
    if version > FORMAT:
        raise BadInput(f"{path} has format {version}, and this gemm-ladder reads up to {FORMAT}: upgrade it")
    try:
        record: Record = typed(content, Record, "record")
        for index, result in enumerate(record.results):
            _require_sense(result, f"record.results[{index}]")
    except BadInput as error:
        raise BadInput(f"{path} is damaged: {error}") from None
    return record
