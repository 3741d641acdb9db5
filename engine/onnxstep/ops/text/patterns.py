"""The RE2 patterns that ONNX specifies."""

from functools import lru_cache
from typing import Any

from onnxstep.errors import KernelError
from onnxstep.tensors.proto import decode_text, encode_text


@lru_cache(maxsize=256)
def compile_re2(pattern: str, *, longest: bool = False) -> Any:
    """Return a pattern for bytes, since a model's strings need not be valid UTF-8."""
    import re2  # few models need it

    options = re2.Options()
    options.longest_match, options.log_errors = longest, False
    try:
        return re2.compile(encode_text(pattern), options)
    except re2.error as error:
        reason = decode_text(encode_text(error.args[0]))
        raise KernelError(f"the RE2 pattern {pattern!r} can't be used: {reason}") from None
