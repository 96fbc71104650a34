"""The programs that the harness runs: compilers, ncu and compute-sanitizer."""
