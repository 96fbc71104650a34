"""NVIDIA GPUs. context.py loads and launches, for the library call too; gpu.py adds what a benchmark needs."""
