"""From a profile to the reasons why a kernel is slow. A new diagnostic is one function and one entry in RULES."""

from collections.abc import Callable

from harness.kernels.catalog import rungs
from harness.model.profile import Profile
from harness.model.result import Diagnostic, Result
from harness.profile.diagnostics import execution, memory
from harness.profile.diagnostics.evidence import Evidence, Finding

LEAST_GAIN = 0.03  # a smaller one would drown in the noise of a measurement

RULES: dict[str, Callable[[Evidence], Finding | None]] = {
    "uncoalesced-global": memory.uncoalesced_global,
    "bank-conflict": memory.bank_conflict,
    "low-reuse": memory.low_reuse,
    "scalar-loads": memory.scalar_loads,
    "local-memory": memory.local_memory,
    "low-occupancy": execution.low_occupancy,
    "too-few-blocks": execution.too_few_blocks,
    "divergence": execution.divergence,
    "launch-bound": execution.launch_bound,
    "transfer-bound": execution.transfer_bound,
}


def _rung_to_read(finding: Finding, result: Result) -> str | None:
    """The first that shows the fix and lies above the kernel, in the kernel's own ladder."""
    places = {rung.name: rung.place or 0 for rung in rungs(result.op)}
    return next((name for name in finding.rungs if places.get(name, 0) > (result.place or 0)), None)


def diagnose(result: Result, profile: Profile) -> tuple[Diagnostic, ...]:
    """The likeliest gain first."""
    if not profile.passes or not result.problem.multiply_adds:
        return ()
    evidence = Evidence(result, profile)
    findings = [(name, finding) for name, rule in RULES.items() if (finding := rule(evidence))]
    return tuple(
        Diagnostic(
            name,
            finding.message,
            finding.line.file if finding.line else None,
            finding.line.line if finding.line else None,
            finding.advice,
            _rung_to_read(finding, result),
        )
        for name, finding in sorted(findings, key=lambda item: -item[1].gain)
        if finding.gain >= LEAST_GAIN
    )
