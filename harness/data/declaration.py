from harness.kernels.declaration import Declaration, read_declaration

__all__ = ["Declaration", "read_declaration"]
