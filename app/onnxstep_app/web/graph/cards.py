"""What is written on each box, and how big that makes it."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from onnxstep.errors import Error
from onnxstep.model import Node, Weight
from onnxstep.tensors import dtype_name, from_onnx, is_integer, shape_text
from onnxstep.wording import amount_text
from onnxstep_app.web.graph.families import family_of

# assets/js/graph/paint_boxes.js draws to these measures.
HEAD_HEIGHT = 26
GROUP_HEIGHT = 36
ROW_HEIGHT = 17
_ROWS_PADDING = 6
_LEAST_WIDTH, _LEAST_GROUP_WIDTH, _MOST_WIDTH = 64, 184, 300
_MOST_ROWS = 6
_MOST_VALUES = 6
_FEWEST_PARAMETERS = 1000  # fewer may be mere axes and scales


class Row(NamedTuple):
    kind: Literal["weight", "computed", "body", "text"]
    label: str
    text: str = ""
    tensor: int = -1


class Card(NamedTuple):
    title: str
    note: str = ""
    rows: tuple[Row, ...] = ()


@lru_cache(4096)
def card_size(card: Card, is_group: bool) -> tuple[int, int]:
    head = _width(card.title) * 1.06 + (_width(card.note) + 10 if card.note else 0)
    rows = [(_width(row.label) + _width(row.text)) * 0.92 + 12 for row in card.rows]
    width = max([head + (20 if is_group else 0), *rows]) + 22
    width = min(_MOST_WIDTH, max(_LEAST_GROUP_WIDTH if is_group else _LEAST_WIDTH, width))
    body = len(rows) * ROW_HEIGHT
    height = GROUP_HEIGHT + body if is_group else HEAD_HEIGHT + (body and body + _ROWS_PADDING)
    return math.ceil(width / 4) * 4, height


def sizes_card_size(card: Card) -> tuple[int, int]:
    return math.ceil((_width(card.title) + _width(card.note) + 44) / 4) * 4, HEAD_HEIGHT


def limit_rows(rows: list[Row]) -> tuple[Row, ...]:
    if len(rows) <= _MOST_ROWS:
        return tuple(rows)
    return (*rows[: _MOST_ROWS - 1], Row("text", f"and {len(rows) - _MOST_ROWS + 1} more"))


def weight_text(weight: Weight) -> str:
    """Return a tiny constant's values, or else its shape."""
    most = _MOST_VALUES if is_integer(weight.dtype) else 1
    if len(weight.shape) <= 1 and weight.size <= most:
        try:
            values = ", ".join(map(_value_text, weight.load().reshape(-1).tolist()))
        except Error:
            return "unreadable"
        return f"[{values}]" if weight.shape else f"= {values}"
    shape = shape_text(weight.shape)
    return shape if weight.dtype.name == "float32" else f"{dtype_name(weight.dtype)} {shape}"


def module_note(node: Node, modules: Sequence[str]) -> str:
    """Name the modules around a node, but for those such as "convolution" that only restate it."""
    restating = (node.op.lower(), "convolution", "activation", "normalization")
    named = [module for module in modules if module.lower() not in restating]
    # A list's items repeat its name, as in "layer/layer.0".
    pairs = zip(named, [*named[1:], ""], strict=False)
    return "/".join([outer for outer, inner in pairs if not inner.startswith(f"{outer}.")][:2])


def attribute_note(node: Node) -> str:
    """Return the attribute without which an operator's name says too little."""
    if not node.attributes:
        return ""
    target, order = node.attributes.get("to"), node.attributes.get("perm")
    if node.op == "Cast" and isinstance(target, int):
        try:
            return dtype_name(from_onnx(target))
        except Error:
            return ""
    if node.op == "Transpose" and isinstance(order, tuple):
        return " ".join(map(str, order[:8]))
    if node.op == "Einsum" and isinstance(equation := node.attributes.get("equation"), str):
        return equation
    if isinstance(strides := node.attributes.get("strides"), tuple) and set(strides) - {1}:
        return "stride " + "×".join(map(str, strides[: 1 if len(set(strides)) == 1 else 4]))
    return ""


def summary_row(nodes: Sequence[Node], weights: Mapping[str, Weight]) -> Row:
    """Say what is in a closed group: its main operators, and the size of the weights it reads."""
    read = {name for node in nodes for name in node.inputs if name in weights}
    count = sum(weights[name].size for name in read)
    is_heavy = count >= _FEWEST_PARAMETERS
    parameters = f"{amount_text(count)} params" if is_heavy else ""
    return Row("text", _main_operators(nodes, 1 if is_heavy else 2), parameters)


def _main_operators(nodes: Iterable[Node], most: int) -> str:
    """Name the commonest operators, layers before the rest."""
    counts = Counter(node.op for node in nodes)
    ranks = {"layer": 0, "control": 0, "movement": 2, "quantisation": 2}
    ops = sorted(counts, key=lambda op: (ranks.get(family_of(op), 1), -counts[op]))
    return ", ".join(op if counts[op] == 1 else f"{op} ×{counts[op]}" for op in ops[:most])


def _value_text(value: object) -> str:
    if isinstance(value, int) and abs(value) >= 2**63 - 1:
        return "max" if value > 0 else "min"  # how exporters write "to the end"
    return f"{value:.4g}" if isinstance(value, float) else str(value)[:24]


@lru_cache(4096)
def _width(text: str) -> float:
    """Estimate a text's width at 12 px. The canvas shortens what turns out not to fit."""
    return sum(map(_letter_width, text[:80]))


def _letter_width(letter: str) -> float:
    if letter in "iljI.,:;|!' ":
        return 3.6
    if letter in "tfr/[]()-":
        return 4.8
    if letter in "mwMW" or letter > "\u2e7f":
        return 11.5
    return 8.4 if letter.isupper() else 7.3
