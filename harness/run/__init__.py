"""Runs one kernel on one problem: its buffers, its timing, and the worker process that it runs in."""
