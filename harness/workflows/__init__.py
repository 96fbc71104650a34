"""What each command does: problems and kernels in, results out."""
