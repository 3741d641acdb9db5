"""An expression: parsed and checked once, then evaluated as often as needed."""

import ast
import warnings

import numpy as np

from onnxstep.debug.expressions import limits
from onnxstep.debug.expressions.compiler import MISFITS, Compiler
from onnxstep.debug.expressions.limits import CostError, ExpressionError
from onnxstep.debug.expressions.names import Scope, Subject
from onnxstep.debug.expressions.operators import as_tensor, is_true
from onnxstep.errors import Error
from onnxstep.tensors.values import Value

_OUT_OF_MEMORY = "There isn't enough memory to work this out. Take a slice first."


class Expression:
    """Raises ExpressionError, with the reason, for a text that isn't allowed."""

    def __init__(self, text: str) -> None:
        self.text = text.strip()
        compiler = Compiler()
        try:
            self.tree = _parse(self.text)
            self._run = compiler.visit(self.tree)
        except (RecursionError, MemoryError):
            raise CostError("The expression is too deeply nested. Split it up.") from None
        self.reads_value = compiler.reads_value  # whether it needs a tensor at hand
        self.tensor_names = tuple(dict.fromkeys(compiler.tensor_names))  # those in `t[...]`

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"

    def evaluate(self, subject: Subject) -> Value:
        """Return the result. Numbers, text and lists of them come back as tensors."""
        try:
            with np.errstate(all="ignore"):
                return _as_value(self._run(Scope(subject)))
        except Error:
            raise
        except MemoryError:
            raise CostError(_OUT_OF_MEMORY) from None
        except MISFITS as error:
            reason = str(error).strip().removesuffix(".")
            raise ExpressionError(f"This can't be worked out: {reason}.") from None

    def holds(self, subject: Subject) -> bool:
        """Say whether the result, or any element of it, is true.

        One condition meets tensors of every shape and type, so where it doesn't fit it is false.
        Only a cost beyond the bounds raises ExpressionError.
        """
        try:
            with np.errstate(all="ignore"):
                return is_true(self._run(Scope(subject)))
        except CostError:
            raise
        except MemoryError:
            raise CostError(_OUT_OF_MEMORY) from None
        except MISFITS:
            return False


def _parse(text: str) -> ast.expr:
    if not text:
        raise ExpressionError("Type an expression, such as abs(x).max() or has_nan.")
    if len(text) > limits.MAX_LENGTH:
        raise CostError(f"An expression can have at most {limits.MAX_LENGTH} characters.")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.replace("−", "-"), mode="eval").body
    except SyntaxError as error:
        raise ExpressionError(_syntax_message(text, error)) from None
    except ValueError:
        raise ExpressionError("The expression holds a character that isn't text.") from None


def _syntax_message(text: str, error: SyntaxError) -> str:
    rest = text[error.offset - 1 :] if error.offset and error.lineno == 1 else ""
    if rest.startswith("=") and not rest.startswith("=="):
        return "Compare with ==, not with =."
    if rest.startswith(("&", "|", "!")):
        return "Join conditions with 'and', 'or' and 'not'."
    if error.msg != "invalid syntax":
        return f"This doesn't parse: {error.msg.removesuffix('.')}."
    return f"This doesn't parse at '{rest[:20]}'." if rest else "The expression is unfinished."


def _as_value(result: object) -> Value:
    if result is None or isinstance(result, np.ndarray | dict):
        return result
    if isinstance(result, np.generic):
        return np.asarray(result)
    if isinstance(result, list) and all(isinstance(item, np.ndarray | dict) for item in result):
        return result  # a sequence
    return as_tensor(result)
