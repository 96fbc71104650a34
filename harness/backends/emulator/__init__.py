"""Runs CUDA source on the CPU. The C++ half is in native/."""
