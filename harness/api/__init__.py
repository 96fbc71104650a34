"""The Python interface: a function for each command that runs kernels. The command line calls these."""
