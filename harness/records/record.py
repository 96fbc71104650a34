"""Results and the environment they were measured in, as a JSON file."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from harness.errors import BadInput
from harness.model.details import Details
from harness.model.profile import PassProfile, Profile
from harness.model.result import Diagnostic, Result
from harness.system.files import has_content, read_input, require_replaceable, write_atomically

Typed = TypeVar("Typed")

FORMAT = 1
LARGEST_FILE = 2**28  # bytes
DEEPEST = 100  # levels of lists and objects; a profile has eight

# Fields that are empty by default. Other programs write null for an empty text, list or object.
_MAY_BE_EMPTY = {
    field.name
    for kind in (Result, Diagnostic, Profile, PassProfile)
    for field in fields(kind)
    if field.default in ("", ()) or field.default_factory in (dict, Details)
}


@dataclass(frozen=True)
class Record:
    environment: Mapping[str, Any]
    results: tuple[Result, ...]

    def to_json(self) -> str:
        """Writes one result per line, so that two records diff well."""
        environment = json.dumps(_finite(self.environment), indent=2).replace("\n", "\n  ")
        results = ",\n    ".join(json.dumps(_finite(asdict(result))) for result in self.results)
        return f'{{\n  "format": {FORMAT},\n  "environment": {environment},\n  "results": [\n    {results}\n  ]\n}}\n'

    def save(self, path: Path) -> None:
        require_record_path(path)
        write_atomically(path, self.to_json())


def _finite(value: Any) -> Any:
    """Replaces NaN and infinities by None, since JSON has neither."""
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def require_record_path(path: Path) -> None:
    """Refuses to replace anything but a record, so that a slip of tab completion cannot destroy an input."""
    require_replaceable(path)
    if has_content(path) and path.resolve().suffix.lower() != ".json":
        with suppress(OSError), path.open("rb") as file:
            if file.read(1) != b"{":
                raise BadInput(f"writing {path} would replace a file that is not a record: choose another name")


def _number(text: str) -> float | int:
    """Reads 1024.0 as an integer, since a program that has only floats writes sizes that way."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _integer(text: str) -> float | int:
    """Reads an integer that no float can hold as infinite, since some versions of msgspec fail on it."""
    return int(text) if math.isfinite(float(text)) else float(text)


def _without_empty_nulls(pairs: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in pairs.items() if value is not None or key not in _MAY_BE_EMPTY}


def _depth(content: Any) -> int:
    depth, level = 0, [content]
    while level := [value for value in level if isinstance(value, dict | list)]:
        level = [item for value in level for item in (value.values() if isinstance(value, dict) else value)]
        depth += 1
    return depth


def _details(kind: type, stored: Any) -> Details:
    details = Details(msgspec.convert(stored, dict[str, Any]))
    details.validate()
    return details


def typed(content: Any, kind: type[Typed]) -> Typed:
    """Converts JSON to `kind`, or raises msgspec.ValidationError. Unknown fields are dropped, so formats may grow."""
    return msgspec.convert(content, kind, dec_hook=_details)


def require_sense(result: Result, where: str) -> None:
    _ = result.problem  # checks the sizes
    for name, value in vars(result).items():
        if isinstance(value, int | float) and not abs(value) < (2**63 if isinstance(value, int) else math.inf):
            raise BadInput(f"{where}.{name} is out of range")
    for name in ("min_ms", "median_ms", "spread", "trials", "gflops"):
        if (getattr(result, name) or 0) < 0:
            raise BadInput(f"{where}.{name} is negative")


def load_record(path: Path) -> Record:
    text = read_input(path, LARGEST_FILE, "a record")
    try:
        content = json.loads(text, parse_float=_number, parse_int=_integer, object_hook=_without_empty_nulls)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not a record: it is not whole JSON ({error})") from None
    version = content.get("format") if isinstance(content, dict) else None
    if not isinstance(version, int | float) or isinstance(version, bool) or not version >= 1:
        raise BadInput(f"{path} is not a record: it has no format number")
    if version > FORMAT:
        raise BadInput(f"{path} has format {version}, and this gemm-ladder reads up to {FORMAT}: upgrade it")
    if _depth(content) > DEEPEST:
        raise BadInput(f"{path} is damaged: it is nested more than {DEEPEST} levels deep")
    try:
        record = typed(content, Record)
        for index, result in enumerate(record.results):
            require_sense(result, f"results[{index}]")
    except (BadInput, msgspec.ValidationError) as error:
        raise BadInput(f"{path} is damaged: {error}") from None
    return record
