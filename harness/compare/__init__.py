"""`ladder bench`, `compare` and `optimize`: kernels or records, side by side."""
