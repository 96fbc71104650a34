"""NVIDIA GPUs, through PyCUDA."""
