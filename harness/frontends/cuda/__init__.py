"""A CUDA file as its author runs it: with a launcher, with a launch in `main`, or with only a kernel."""
