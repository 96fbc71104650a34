"""What a kernel did wrong: the kind, the evidence and the place. No code decides on its wording."""

from dataclasses import dataclass
from enum import Enum

from harness.errors import Hang, KernelError, LaunchError, SourceLine
from harness.model.properties import PROPERTIES
from harness.system.paths import portable


class FaultKind(str, Enum):
    """Each kind's name in records, and the property of `ladder check` that it breaks."""

    WRONG_VALUE = "wrong value", ""  # the property depends on the run that shows it
    OUT_OF_BOUNDS = "out of bounds", "bounds"
    MISALIGNED = "misaligned", "alignment"
    INPUT_WRITTEN = "input written", "inputs"
    RACE = "race", "races"
    RACE_BETWEEN_BLOCKS = "race between blocks", "races"
    UNINITIALISED = "uninitialised", "uninitialised"
    DIVERGENT_BARRIER = "divergent barrier", "barriers"
    EARLY_RETURN = "early return", "barriers"
    READS_C = "reads C", "beta-zero"
    LOST_STORE = "lost store", "squares"
    CRASH = "crash", "finishes"
    LAUNCH_REFUSED = "launch refused", "finishes"
    HANG = "hang", "finishes"

    breaks: str

    def __new__(cls, name: str, breaks: str) -> "FaultKind":
        kind = str.__new__(cls, name)
        kind._value_, kind.breaks = name, breaks
        return kind


@dataclass(frozen=True)
class Mismatch:
    """The first wrong element of the output."""

    matrix: str
    row: int
    col: int
    got: float
    expected: float | None  # None where all that is known is that it is finite
    unwritten: bool = False  # it still holds the bits that it had before the launch
    extent: str = ""  # how much more is wrong
    digits: int = 9  # enough to tell two values of its type apart

    def __str__(self) -> str:
        got = "never written" if self.unwritten else f"{self.got:.{self.digits}g}"
        expected = "finite" if self.expected is None else f"{self.expected:.{self.digits}g}"
        element = f"{self.matrix}[{self.row}, {self.col}] is {got}, and should be {expected}"
        return f"{self.extent}; {element}" if self.extent else element


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    evidence: Mismatch | str  # text comes from a tool, or from the memory around the buffers
    place: SourceLine | None = None
    when: str = ""  # in which call, or which product of a batch

    @classmethod
    def of(cls, error: KernelError) -> "Fault":
        if isinstance(error, LaunchError):
            return cls(FaultKind.LAUNCH_REFUSED, error.args[0], error.place)
        return cls(FaultKind.HANG if isinstance(error, Hang) else FaultKind.CRASH, str(error))

    @property
    def breaks(self) -> str:
        """The name of the property that this fault breaks."""
        return self.kind.breaks

    @property
    def usual_cause(self) -> str:
        if self.kind is FaultKind.RACE_BETWEEN_BLOCKS:
            return "two blocks own one element, or one hands data over without a __threadfence() and then an atomic"
        return PROPERTIES[self.breaks].usual_cause

    @property
    def is_certain(self) -> bool:
        """Whether it is a fault by itself. The other kinds only explain a wrong result."""
        return self.kind not in (FaultKind.EARLY_RETURN, FaultKind.READS_C, FaultKind.LOST_STORE)

    @property
    def mismatch(self) -> Mismatch | None:
        return self.evidence if isinstance(self.evidence, Mismatch) else None

    @property
    def message(self) -> str:
        return f"{self.when}: {self.evidence}" if self.when else str(self.evidence)

    @property
    def file_and_line(self) -> tuple[str | None, int | None]:
        return (portable(self.place.path), self.place.number) if self.place else (None, None)

    def __str__(self) -> str:
        file, line = self.file_and_line
        return f"{file}:{line}: {self.message}" if file else self.message
