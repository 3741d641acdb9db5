"""Operators on string tensors, which are object arrays of str."""
