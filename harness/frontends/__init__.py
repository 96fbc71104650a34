"""One front end per kind of file. Each turns a file into kernels that can plan a launch; dispatch.py lists them."""
