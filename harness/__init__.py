"""gemm-ladder: learn, check and speed up GPU matrix multiplication."""
