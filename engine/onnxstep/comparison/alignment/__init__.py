"""Finds which of the other side's tensors are which of ours."""
