"""What a kernel computes: each operation's operands, reference, error allowance and probe shapes."""
