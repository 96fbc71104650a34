"""Things that compile and run plans. Nothing outside this package asks which one it has."""
