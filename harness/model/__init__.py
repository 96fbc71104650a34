"""Plain values, with no input or output: problems, plans, faults and results."""
