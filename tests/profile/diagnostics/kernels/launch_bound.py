"""One launch for every eight steps of K. MENDED launches once."""

from harness.model.plan import Pass, Plan, Pointer


def plan(problem, device, entry):
    kernel = entry("matMult")
    m, n, k = problem.m, problem.n, problem.k
    depth = k if dict(kernel.source.defines)["MENDED"] == "1" else 8
    common = (Pointer("A"), Pointer("B"), Pointer("C"), float(problem.alpha), float(problem.beta), m, n, k)
    slices = ((first, min(first + depth, k)) for first in range(0, k, depth))
    return Plan(tuple(Pass(kernel, (kernel.tiles(m, n),), (*common, *ends)) for ends in slices))
