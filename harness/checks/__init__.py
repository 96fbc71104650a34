"""`ladder check`, `sanitize` and `mutate`: whether a kernel is right."""
