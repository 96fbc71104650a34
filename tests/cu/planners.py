"""Kernels with their plans changed: one candidate of `auto`, or a split rung with no repair pass."""

from dataclasses import dataclass, replace

from harness.auto.chooser import Chooser, candidates
from harness.auto.planning import plan_of
from harness.frontends.dispatch import resolve
from harness.kernels.planners import Planner

(AUTO,) = resolve(["auto"])


def suited(problem, device):
    return list(dict.fromkeys(choice.candidate for choice in Chooser(device).choices(problem)))


@dataclass(frozen=True)
class Forced(Planner):
    kernel: str
    index: int
    cut: int

    def __call__(self, problem, device, entry):
        listed = [one for one in suited(problem, device) if one.kernel == self.kernel]
        return plan_of(listed[self.index], self.cut, problem, device, entry)


def forced(kernel, index=0, slices=1):
    """For `one_pass`, `slices` is the steps of a stretch of stream-K."""
    has_clusters = kernel == "direct" and [one for one in candidates() if one.kernel == kernel][index].cluster > 1
    needs = "sm_90a" if kernel in ("one_pass", "split_fp16_wgmma") else "sm_90" if has_clusters else "sm_80"
    return replace(AUTO, planner=Forced(kernel, index, slices), needs=needs)


@dataclass(frozen=True)
class WithoutRepair(Planner):
    planner: Planner

    def __call__(self, *arguments):
        plan = self.planner(*arguments)
        return replace(plan, steps=plan.steps[:-1])
