"""A file that declares its launch, as the rungs do: in a LAUNCH line, or in a plan file beside it."""
