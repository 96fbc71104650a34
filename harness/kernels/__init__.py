"""From a name, a file or a function to a kernel that can plan a launch."""
