"""Values written as nested lists: in JSON, or as Python and NumPy print them."""

import json
import re
from typing import Any

import numpy as np

from onnxstep.tensors.files.failures import FormatError
from onnxstep.tensors.proto import MAX_RANK
from onnxstep.tensors.values import Tensor, Value

_TOKEN = re.compile(r"""[\[\]()]|"(?:[^"\\]|\\.)*"|'[^']*'|[^\s,\[\]()]+""")
_CLOSERS = {"[": "]", "(": ")"}
_WORDS = {"true": True, "false": False}


def parse_literal(text: str) -> Any:
    """Return lists of numbers, booleans and quoted strings, parted by commas or spaces."""
    if re.search(r"[\[(,]\s*,", re.sub(r""""(?:[^"\\]|\\.)*"|'[^']*\'""", "s", text)):
        raise FormatError("a value is missing before a comma")
    lists: list[list[Any]] = [[]]
    closers: list[str] = []
    for token in _TOKEN.findall(text):
        if token in _CLOSERS:
            closers.append(_CLOSERS[token])
            lists.append([])
            _check_depth(len(closers))
        elif token in _CLOSERS.values():
            if not closers or closers.pop() != token:
                raise FormatError(f"a '{token}' closes nothing")
            lists[-2].append(lists.pop())
        else:
            lists[-1].append(_scalar(token))
    if closers:
        raise FormatError(f"a closing '{closers[-1]}' is missing")
    if not lists[0]:
        raise FormatError("there are no values")
    return lists[0][0] if len(lists[0]) == 1 else lists[0]


def to_value(nested: Any, depth: int = 0) -> Value:
    """Return nested lists as a tensor, or as a list of tensors if their lengths differ."""
    _check_depth(depth)
    if nested is None:
        return None
    if isinstance(nested, dict):
        return {key: to_value(item, depth + 1) for key, item in nested.items()}
    shape, leaves = _flatten(nested)
    kinds = set(map(type, leaves))
    if kinds & {list, dict}:
        return [to_value(item, depth + 1) for item in nested]
    return _typed(leaves, kinds).reshape(shape)


def _flatten(nested: Any) -> tuple[list[int], list[Any]]:
    """Take lists apart for as long as they are all of one length."""
    shape, level = [], [nested]
    while level and all(type(item) is list and len(item) == len(level[0]) for item in level):
        shape.append(len(level[0]))
        _check_depth(len(shape))
        level = [inner for item in level for inner in item]
    return shape, level


def _typed(leaves: list[Any], kinds: set[type]) -> Tensor:
    if type(None) in kinds:
        raise FormatError("it has null in place of a value. Write a number, or NaN")
    if kinds == {str}:
        return np.array(leaves, object)
    if str in kinds:
        word = next(item for item in leaves if isinstance(item, str))
        raise FormatError(f"it mixes numbers with text, such as {word[:40]!r}")
    if kinds == {bool}:
        return np.array(leaves, bool)
    for dtype in [np.float64] if float in kinds or not kinds else [np.int64, np.uint64, np.float64]:
        try:
            return np.array(leaves, dtype)
        except OverflowError:
            continue
    raise FormatError("it holds a number that is too large for any type")


def _scalar(token: str) -> Any:
    if token.lower() in _WORDS:
        return _WORDS[token.lower()]
    if len(token) > 1 and token[0] == token[-1] == "'":
        return token[1:-1]
    for parse in [json.loads] if token.startswith('"') else [int, float]:
        try:
            return parse(token.replace("−", "-") if parse is not json.loads else token)
        except ValueError:
            continue
    if token == "...":
        raise FormatError("it was printed with '...' in place of some values")
    raise FormatError(f"{token[:40]!r} is not a number")


def _check_depth(depth: int) -> None:
    if depth > MAX_RANK:
        raise FormatError(f"its lists are nested more than {MAX_RANK} deep")
