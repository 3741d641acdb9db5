"""Conditions, watches and edits: a small part of Python and NumPy, evaluated at a bounded cost."""

from onnxstep.debug.expressions.expression import Expression
from onnxstep.debug.expressions.limits import ExpressionError
from onnxstep.debug.expressions.names import Subject

__all__ = ["Expression", "ExpressionError", "Subject"]
