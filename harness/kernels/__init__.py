"""What a kernel is, how it plans a launch, and the catalog of our own."""
