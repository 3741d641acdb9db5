"""The operators: a registry, a binder, and one module of kernels for each family."""
