from harness.model.problem import LARGEST_DIMENSION, LARGEST_FLOAT32, Layout, Operation, Problem, parse_sizes

__all__ = ["LARGEST_DIMENSION", "LARGEST_FLOAT32", "Layout", "Operation", "Problem", "parse_sizes"]
