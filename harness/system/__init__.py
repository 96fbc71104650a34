"""This machine's paths, files, threads and packages."""
