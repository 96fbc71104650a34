"""Inputs, the reference answer, and the judge of a kernel's output."""
