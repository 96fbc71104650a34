"""A fault that a sanitizer saw, at a line of source."""

from dataclasses import dataclass
from pathlib import Path

from harness.model.properties import PROPERTIES
from harness.model.result import Diagnostic
from harness.system.paths import portable


@dataclass(frozen=True)
class Finding:
    name: str  # of the property that it breaks
    message: str
    path: Path | None = None
    line: int | None = None
    certain: bool = True  # else it is no fault by itself, but would explain a wrong result

    def __str__(self) -> str:
        return f"{portable(self.path)}:{self.line}: {self.message}" if self.path else self.message

    def as_diagnostic(self) -> Diagnostic:
        file = portable(self.path) if self.path else None
        return Diagnostic(self.name, self.message, file, self.line, PROPERTIES[self.name].usual_cause)
