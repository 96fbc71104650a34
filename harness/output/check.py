"""What `ladder check` prints."""

import textwrap
from collections.abc import Mapping, Sequence

from harness.model.details import CheckDetails, NarrowerClaim, PropertyVerdict
from harness.model.properties import ROWS
from harness.model.result import Result
from harness.output.table import Column, table
from harness.output.words import label, reasons, verdict

EVIDENCE_WIDTH = 70

Row = tuple[str, PropertyVerdict]

_COLUMNS: list[Column[Row]] = [
    Column("property", lambda row: row[0], "left"),
    Column("claim", lambda row: ROWS[row[0]].claim, "left"),
    Column("verdict", lambda row: "FAIL" if row[1].state == "fail" else row[1].state, "left"),
    Column("evidence", lambda row: _evidence(row[1]), "left"),
]


def _evidence(found: PropertyVerdict) -> str:
    text = "; ".join(filter(None, [found.size and f"at {found.size}", found.note]))
    return textwrap.shorten(text, EVIDENCE_WIDTH, placeholder=" ...")


def _failure(names: Sequence[str], found: PropertyVerdict) -> str:
    place = f"{found.file}:{found.line}: " if found.file else ""
    lines = [place + found.message, *([f"  {found.code}"] if found.code else [])]
    lines += [*found.map[:1], *(f"  {line}" for line in found.map[1:])]
    lines += [f"Likely cause: {found.cause}."] if found.cause else []
    lines += [f"Repeat: {found.repeat}"] if found.repeat else []
    heading = f"FAIL {', '.join(names)}" + (f" at {found.at}" if found.at else "")
    return "\n".join([heading, textwrap.indent("\n".join(lines), "  ")])


def _failures(judged: Mapping[str, PropertyVerdict]) -> list[str]:
    """Describes each failure. Properties that fail with the same message, as after one crash, share an entry."""
    groups: dict[str, list[str]] = {}
    for name, found in judged.items():
        if found.state == "fail":
            groups.setdefault(found.message, []).append(name)
    return [_failure(names, judged[names[-1]]) for names in groups.values()]


def _conclusion(result: Result, check: CheckDetails) -> str:
    word = "NO VERDICT" if result.status == "skipped" else verdict(result).upper()
    reason = f": {result.reason}" if result.reason else ""
    lines = [f"{word}: {label(result)}{reason} (seed {check.seed})"]
    if check.only_for:
        lines.append(f"Only for {' and '.join(check.only_for)}.")
    for state in ("skipped", "not checked"):
        if names := check.having(state):
            lines.append(f"{state.capitalize()}: {', '.join(names)}.")
    lines += [f"Advice, on {name}: {found.cause}." for name, found in check.having("advice").items()]
    return "\n".join(lines)


def _narrower(result: Result, claim: NarrowerClaim) -> str:
    if claim.fails:
        words = f"is written for {claim.words}, and even so fails {', '.join(claim.fails)}. To see that"
    else:
        words = f"is right only for {claim.words}. To claim just that"
    return f"{label(result)} {words}:\n    {claim.command}"


def _report(result: Result, with_table: bool = True) -> str:
    if not (check := result.details.check):
        return f"{'NO VERDICT' if result.status == 'skipped' else 'ERROR'}: {''.join(reasons([result]))}"
    narrower = [_narrower(result, check.narrower)] if check.narrower else []
    if not with_table:
        return "\n\n".join([*narrower, *_failures(check.properties), _conclusion(result, check)])
    rows = [row for row in check.properties.items() if row[1].state != "skipped"]
    launch = check.properties["launch"].note if "launch" in check.properties else ""  # an older record has none
    closing = _conclusion(result, check) + (f"\nLaunch: {launch}." if len(launch) > EVIDENCE_WIDTH else "")
    return "\n\n".join([*narrower, table(rows, _COLUMNS), *_failures(check.properties), closing, *narrower])


def faults_text(result: Result) -> str:
    return _report(result, with_table=False)


def check_text(results: Sequence[Result]) -> str:
    """Shows a single kernel's whole table. Among several kernels, one that passes gets only its conclusion."""
    if len(results) == 1:
        return _report(results[0])
    return "\n\n".join(
        _conclusion(result, result.details.check)
        if result.status == "pass" and result.details.check
        else f"{label(result)}\n{_report(result)}"
        for result in results
    )
