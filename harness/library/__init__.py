"""The library calls: a kernel, run on the caller's own arrays."""
