"""`ladder profile`: why a kernel is slow."""
