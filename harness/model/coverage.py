"""Which lines of a kernel have run."""

from dataclasses import dataclass

from harness.errors import SourceLine


@dataclass(frozen=True)
class Coverage:
    """`Emulator.coverage` gives one. Join those of several emulators or processes with `|`."""

    with_code: frozenset[SourceLine] = frozenset()
    ran: frozenset[SourceLine] = frozenset()  # at least in part, in at least one thread

    def __or__(self, other: "Coverage") -> "Coverage":
        return Coverage(self.with_code | other.with_code, self.ran | other.ran)

    @property
    def never_ran(self) -> list[SourceLine]:
        return sorted(self.with_code - self.ran, key=lambda line: (line.path, line.number))
