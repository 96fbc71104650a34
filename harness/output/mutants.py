"""What `ladder mutate` prints."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

from harness.model.details import MutantDetails, MutantOutcome
from harness.output.table import Column, table
from harness.records.record import Record


def mutants_in(record: Record) -> list[MutantDetails]:
    return [result.details.mutant for result in record.results if result.details.mutant]


def outcomes_table(mutants: Sequence[MutantDetails]) -> str:
    counts = Counter((row, mutant.outcome) for mutant in mutants for row in (mutant.operator, "all"))

    def column(outcome: MutantOutcome) -> Column[str]:
        return Column(outcome, lambda row: str(counts[row, outcome]))

    rows = [*sorted({mutant.operator for mutant in mutants}), "all"]
    return table(rows, [Column("mutation", str, "left"), *map(column, get_args(MutantOutcome))])


def sanitizers_table(mutants: Sequence[MutantDetails]) -> str:
    def column(tool: str) -> Column[MutantDetails]:
        return Column(tool, lambda mutant: ", ".join((mutant.sanitizers or {})[tool]) or "clean", "left")

    columns: list[Column[MutantDetails]] = [
        Column("mutant", lambda mutant: f"{mutant.file.rpartition('/')[2]}:{mutant.line}", "left"),
        Column("mutation", lambda mutant: mutant.operator, "left"),
        Column("outcome", lambda mutant: mutant.outcome, "left"),
    ]
    compared = [mutant for mutant in mutants if mutant.sanitizers]
    return table(compared, [*columns, column("emulator"), column("compute-sanitizer")]) if compared else ""


def mutants_text(record: Record) -> str:
    mutants = mutants_in(record)
    caught = Counter(mutant.why.partition(",")[0] for mutant in mutants if mutant.outcome == "caught")
    survivors = [
        f"SURVIVED {mutant.file}:{mutant.line}\n  - {mutant.before}\n  + {mutant.after}"
        for mutant in mutants
        if mutant.outcome == "survived"
    ]
    if survivors:
        survivors.append("Each is a gap in the checker, unless nvcc or a written argument shows it to be harmless.")
    first_by = (
        f"Caught first by: {', '.join(f'{name} {count}' for name, count in caught.most_common())}." if caught else ""
    )
    parts = [outcomes_table(mutants), sanitizers_table(mutants), first_by, "\n".join(survivors)]
    return "\n\n".join([*filter(None, parts), f"Seed {record.environment['seed']}."])
