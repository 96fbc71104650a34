"""Nsight Compute, NVIDIA's reader of hardware counters: how it is started, and what its report says."""
