"""What the front ends share to find a launch: a function's parameters and their roles, and the search by trial."""
