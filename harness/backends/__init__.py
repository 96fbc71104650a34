"""The back ends, which compile and run plans. Nothing outside this package asks which one it has."""
