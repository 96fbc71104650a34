"""`ladder tune`: the fastest values of a kernel's macros."""
