"""`auto` for float32: chooses a kernel for a problem and a card, and lays out its launches.

That has to take microseconds, so it is compiled. Each file of native/kernels/ states one kernel's candidates, their
work and their plan. The Python here builds that code, gives it the fitted costs, and reads its plans.
"""
