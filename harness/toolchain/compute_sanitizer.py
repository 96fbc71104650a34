"""NVIDIA's compute-sanitizer: how to run a process under it, and what its log says."""

import re
from pathlib import Path

from harness.errors import SourceLine, ToolUnavailable
from harness.model.fault import Fault, FaultKind
from harness.toolchain.nvcc import find_tool

# Each tool, and the properties that it watches.
TOOLS = {
    "memcheck": ("bounds", "alignment"),
    "racecheck": ("races",),
    "initcheck": ("uninitialised",),
    "synccheck": ("barriers",),
}

_OPTIONS = {
    "memcheck": ("--padding", "65536"),  # or one buffer's end may be the next one's start
    "initcheck": ("--check-api-memory-access", "no"),
}
_REPORT = re.compile(r"Invalid |Uninitialized |Barrier error|(Error|Warning): (Race|Potential)|Out-of-range|Misaligned")
_MISALIGNED = re.compile("[Mm]isaligned")
_PLACE = re.compile(r"\S*\+0x[0-9a-f]+ in (.+?):([0-9]+)\b")


_KINDS = {
    "memcheck": FaultKind.OUT_OF_BOUNDS,
    "racecheck": FaultKind.RACE,
    "initcheck": FaultKind.UNINITIALISED,
    "synccheck": FaultKind.DIVERGENT_BARRIER,
}


class UnsupportedDevice(ToolUnavailable):
    """compute-sanitizer does not work with this card, and then breaks every launch on it."""


def command(tool: str, log: Path) -> list[str]:
    program = find_tool("compute-sanitizer")
    if program is None:
        raise ToolUnavailable("compute-sanitizer was not found: it comes with the CUDA toolkit")
    common = ["--report-api-errors", "no", "--strip-paths", "no", "--show-backtrace", "device", "--print-limit", "20"]
    common += ["--demangle", "no", "--target-processes", "application-only", "--launch-timeout", "120"]
    common += ["--max-connections", "64"]  # several run side by side
    return [program, "--tool", tool, *common, *_OPTIONS.get(tool, ()), "--log-file", str(log).replace("%", "%%")]


def _fault(tool: str, report: list[str], own_file: Path | None) -> Fault:
    places = [SourceLine(Path(file).resolve(), int(line)) for file, line in _PLACE.findall("\n".join(report))]
    own = next((place for place in places if place.path == own_file), places[0] if places else None)
    text = " ".join(part for part in report if "Frame:" not in part and "backtrace" not in part)
    text = _PLACE.sub(lambda place: f"{Path(place[1]).name}:{place[2]}", text)
    text = re.sub(r" (?:at |to )?0x[0-9a-f]+\b|^(?:Error|Warning): ", "", text)
    return Fault(FaultKind.MISALIGNED if _MISALIGNED.search(text) else _KINDS[tool], f"{tool}: {text}", own)


def faults_in(tool: str, log: str, own_file: Path | None = None) -> list[Fault]:
    """Return the first fault of each kind. A log counts as clean only if it shows that the tool did its work."""
    reports: list[list[str]] = []
    for line in re.findall(r"^========= (.*\S)", log, re.MULTILINE):
        if line.startswith(" ") and reports:
            reports[-1].append(line.strip())
        else:
            reports.append([line])
    found: dict[FaultKind, Fault] = {}
    for fault in (_fault(tool, report, own_file) for report in reports if _REPORT.match(report[0])):
        found.setdefault(fault.kind, fault)
    others = [report for report in reports if not re.match(r"COMPUTE-SANITIZER|\w+ SUMMARY", report[0])]
    if not found and (placed := [report for report in others if _PLACE.search("\n".join(report))]):
        return [_fault(tool, placed[0], own_file)]
    unavailable = UnsupportedDevice if re.search("not supported", log) else ToolUnavailable
    complained = any(re.match(r"Error|Fatal", report[0]) for report in others)
    if not found and (complained or not re.search(r"SUMMARY: 0 (errors|hazards)", log)):
        raise unavailable(f"compute-sanitizer's {tool} did not run: {others[0][0] if others else 'it left no summary'}")
    if refusal := re.search(r"Device not supported|ERR_NVGPUCTRPERM|Internal Sanitizer Error.*|Failed to init.*", log):
        raise unavailable(f"compute-sanitizer's {tool} did not run: {refusal[0]}")
    return list(found.values())
