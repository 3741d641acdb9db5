"""Tensor files, read and written with no knowledge of any model. Start at `reader.read_tensors`."""
