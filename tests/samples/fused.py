import numpy as np

from harness.plans import Layout, Pass, Plan, output, strided

ACTIVATIONS = [None, "relu", "gelu", "silu"]


def plan(problem, device, entry):
    kernel, m, n = entry("fused"), problem.m, problem.n
    of_a, of_b, of_c = (operand.batch_stride for operand in problem.operands.values())
    bias = strided("bias", Layout(m, n, 0, 1)) if problem.bias else strided("A", Layout(0, 0, 0, 0))
    matrices = (strided("A", problem.a), strided("B", problem.b), output(problem))
    arguments = (*matrices, *np.int64([of_a, of_b, of_c]), bias, ACTIVATIONS.index(problem.epilogue))
    return Plan((Pass(kernel, (kernel.tiles(m, n), problem.batch), arguments),))
