"""The harness proper: inputs, timing, verification, and the worker process they run in."""
