"""The same launch as `half_wgmma`'s: tensor maps of A and B, and one block per tile."""

from harness.plans import CU, Device, EntryFinder, Plan, Problem, borrow


def plan(problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    return borrow(CU / "half" / "half_wgmma.py", "plan")(problem, device, entry)
