"""Plain data: problems, kernels, launch plans and results."""
