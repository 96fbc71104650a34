"""From a user's file to its kernels: which function is the product, and how it is launched."""
