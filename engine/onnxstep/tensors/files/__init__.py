"""Tensor files, read and written with no knowledge of any model."""

from onnxstep.tensors.files.entries import Entry, TensorFile
from onnxstep.tensors.files.reader import read_tensors

__all__ = ["Entry", "TensorFile", "read_tensors"]
