"""A comparison with a runtime: its kernels, what it does as deployed, and narrowing a fault."""
