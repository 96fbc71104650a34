"""What `ladder check` prints: a headline, the worst fault in full, and what the verdict does not cover."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from harness.model.details import CheckDetails, NarrowerClaim, PropertyVerdict
from harness.model.properties import LIMITS, ROWS
from harness.model.result import Result
from harness.output.table import Column, table
from harness.output.words import label, reasons, verdict

EVIDENCE_WIDTH = 70
SCREEN_LINES = 22  # with the lines about the device, this fits 25
BRIEF_WIDTH = 200
MOST_NAMED = 8  # of the properties that a fault has hidden

Row = tuple[str, PropertyVerdict]
Failure = tuple[list[str], PropertyVerdict]  # the properties that one fault fails

_COLUMNS: list[Column[Row]] = [
    Column("property", lambda row: row[0], "left"),
    Column("claim", lambda row: ROWS[row[0]].claim, "left"),
    Column("verdict", lambda row: "FAIL" if row[1].state == "fail" else row[1].state, "left"),
    Column("evidence", lambda row: _evidence(row[1]), "left"),
]


def _evidence(found: PropertyVerdict) -> str:
    text = "; ".join(filter(None, [found.size and f"at {found.size}", found.note]))
    return textwrap.shorten(text, EVIDENCE_WIDTH, placeholder=" ...")


def _place(found: PropertyVerdict) -> str:
    return f"{found.file}:{found.line}: " if found.file else ""


def _failures(result: Result, check: CheckDetails) -> list[Failure]:
    """List the failures, worst first. Properties that fail with one message, as after one crash, share an entry."""
    failed, groups = check.having("fail"), dict[str, Failure]()
    for name in dict.fromkeys([*(each.id for each in result.diagnostics if each.id in failed), *failed]):
        names, _ = groups.get(failed[name].message, ([], None))
        groups[failed[name].message] = [*names, name], failed[names[0] if names else name]
    return list(groups.values())


def _heading(names: Sequence[str], found: PropertyVerdict) -> str:
    return f"FAIL {', '.join(names)}" + (f" at {found.at}" if found.at else "")


def _in_full(names: Sequence[str], found: PropertyVerdict, headline: str, with_map: bool = True) -> list[str]:
    """Describe a failure, apart from what the headline has said."""
    lines = [] if found.message in headline else (_place(found) + found.message).split("\n")
    lines += [f"{f'{found.line} | ' if found.line else '  '}{found.code}"] if found.code else []
    lines += [*found.map[:1], *(f"  {line}" for line in found.map[1:])] if with_map else []
    lines += [f"Cause: {found.cause}."] if found.cause and found.cause not in headline else []
    lines += [f"Repeat: {found.repeat}"] if found.repeat else []
    return [_heading(names, found), *(f"  {line}" for line in lines)]


def _in_brief(names: Sequence[str], found: PropertyVerdict) -> str:
    text = f"FAIL {', '.join(names)}{f' at {found.size}' if found.size else ''}: {_place(found)}"
    return textwrap.shorten(text + (found.cause or found.message), BRIEF_WIDTH, placeholder=" ...")


def fault_words(name: str, found: PropertyVerdict) -> str:
    """Say in one line where a fault is, what it is, and its cause if a test has shown one."""
    first_line = found.message.partition("\n")[0]
    what = "" if name == "finishes" and found.line else f"{ROWS[name].failure}: "  # the message says how it ends
    return f"{_place(found)}{what}{found.cause or first_line}"


def failure_words(result: Result) -> str:
    """Say what a failing kernel's limit is, or else its worst bug."""
    check = result.details.check
    if not check or not (failures := _failures(result, check)):
        return result.reason
    claim, (names, found) = check.narrower, failures[0]
    if claim and check.failure == "limit":
        return f"right only for {claim.words}"
    if claim and claim.worst:
        return f"{fault_words(claim.fails[0], claim.worst)}, even with {claim.words}"
    return fault_words(names[0], found)


def _headline(result: Result, check: CheckDetails) -> str:
    word = "NO VERDICT" if result.status == "skipped" else verdict(result).upper()
    if not check.having("fail"):
        return f"{word}: {label(result)}" + (f": {result.reason}" if result.reason else "")
    kind = f" ({check.failure})" if check.failure else ""  # empty if no narrower claim was looked for
    joint = " is" if check.narrower and check.failure == "limit" else ":"
    return f"{word}{kind}: {label(result)}{joint} {failure_words(result)}"


def _claim_lines(check: CheckDetails, claim: NarrowerClaim) -> list[str]:
    if claim.fails:
        words = f"It is written for {claim.words}, and even so fails {', '.join(claim.fails)}. To see that"
    elif check.failure == "limit":
        words = "It passes with that claim"
    else:
        words = f"The fault does not show with {claim.words}. To claim just that"
    return [f"{words}:", f"    {claim.command}"]


def _line_ranges(lines_by_file: Mapping[str, Sequence[int]]) -> str:
    def ranges(lines: Sequence[int]) -> str:
        firsts, lasts = ([line for line in lines if line + step not in lines] for step in (-1, 1))
        return ", ".join(f"{a}" if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))

    return "; ".join(f"{PurePath(file).name}:{ranges(lines)}" for file, lines in lines_by_file.items())


def _closing(result: Result, check: CheckDetails, has_table: bool) -> list[str]:
    lines = [f"Only for {' and '.join(check.only_for)}."] if check.only_for else []
    skipped = check.having("skipped")
    if 2 * len(skipped) > len(check.properties):
        lines.append(f"Skipped: all but {', '.join(name for name in check.properties if name not in skipped)}.")
    elif skipped:
        lines.append(f"Skipped: {', '.join(skipped)}.")
    unchecked = check.having("not checked")
    if len(unchecked) > MOST_NAMED and check.having("fail") and not has_table:
        lines.append(f"Not checked: {len(unchecked)} other properties.")
    elif unchecked:
        lines.append(f"Not checked: {', '.join(unchecked)}.")
    if check.never_ran:
        lines.append(f"These lines never ran under the checker: {_line_ranges(check.never_ran)}.")
    for name, found in check.having("advice").items():
        if name in LIMITS and found.message:
            lines.append(f"Limit, on {name}: at {found.size}, {_place(found)}{found.message}.")
        else:
            lines.append(f"Advice, on {name}: {found.cause or found.message}.")
    launch = check.properties["launch"].note if "launch" in check.properties else ""  # an older record has none
    more = "" if has_table else " --verbose has the verdict on each property."
    return [
        *lines,
        *([f"Launch: {launch}."] if launch else []),
        f"Checked on {result.device} (seed {check.seed}).{more}",
    ]


def _unjudged(result: Result, is_whole: bool) -> str:
    """Give the reason why nothing was checked. A long one ends with the next step, so its middle is left out."""
    lines = f"{'NO VERDICT' if result.status == 'skipped' else 'ERROR'}: {''.join(reasons([result]))}".split("\n")
    if len(lines) > SCREEN_LINES and not is_whole:
        lines[SCREEN_LINES - 6 : -5] = ["    ... --verbose has the rest"]
    return "\n".join(lines)


def _paragraphs(*groups: Sequence[str]) -> str:
    return "\n\n".join("\n".join(group) for group in groups if group)


def _whole_report(result: Result, with_table: bool) -> str:
    if not (check := result.details.check):
        return _unjudged(result, is_whole=True)
    headline = _headline(result, check)
    claim = _claim_lines(check, check.narrower) if check.narrower else []
    rows = [row for row in check.properties.items() if row[1].state != "skipped"]
    failures = (_in_full(*failure, headline) for failure in _failures(result, check))
    properties = [table(rows, _COLUMNS)] if with_table else []
    return _paragraphs([headline, *claim], *failures, properties, _closing(result, check, has_table=True))


def first_screen(result: Result) -> str:
    """Show the worst fault in full and the others in a line each. What does not fit is dropped, the map first."""
    if not (check := result.details.check):
        return _unjudged(result, is_whole=False)
    headline, closing = _headline(result, check), _closing(result, check, has_table=False)
    opening = [*headline.split("\n"), *(_claim_lines(check, check.narrower) if check.narrower else [])]
    if not (failures := _failures(result, check)):
        return "\n".join([*opening, *closing])
    if check.narrower and check.narrower.worst:  # the failures under the wider claim would only mislead
        failures = [(check.narrower.fails[:1], check.narrower.worst)]
    room, others = SCREEN_LINES - len(opening) - len(closing) - 2, [_in_brief(*each) for each in failures[1:]]
    worst = _in_full(*failures[0], headline)
    if len(worst) + len(others) > room:
        worst = _in_full(*failures[0], headline, with_map=False)
    if len(worst) + len(others) > room:
        kept = max(room - len(worst) - 1, 0)
        others[kept:] = [f"FAIL {', '.join(name for names, _ in failures[1 + kept :] for name in names)}"]
    return _paragraphs(opening, [*worst, *others], closing)


def faults_text(result: Result) -> str:
    return _whole_report(result, with_table=False)


def check_text(results: Sequence[Result], verbose: bool = False) -> str:
    """Show each kernel's first screen, or with `verbose` every failure in full and the table of properties."""
    return "\n\n".join(_whole_report(each, with_table=True) if verbose else first_screen(each) for each in results)
