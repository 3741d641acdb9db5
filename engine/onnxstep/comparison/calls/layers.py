"""The few tensors by which each layer's error is followed from call to call."""

import re
from collections.abc import Iterable

from onnxstep.model.graph import Model, Node
from onnxstep.model.scopes import scoped_name

MOST_ROWS = 24  # of a model whose layers aren't numbered
_LAYER = re.compile(r"(?:^|[/._])(?:layers?|h|blocks?)[/._](\d+)")
_NUMBER = re.compile(r"[._](\d+)(?:[._]|$)")
_PLUMBING = {"Shape", "Size", "Unsqueeze", "Squeeze", "Cast", "Gather", "Concat", "Equal", "If"}
_PLUMBING |= {"Identity", "Reshape", "Slice", "Range", "ConstantOfShape", "Expand", "Transpose"}


def layer_ends(model: Model, state: Iterable[str]) -> dict[str, str]:
    """Return the label of each tensor to follow: every layer's last, and the state's outputs."""
    graphs = [[n for n in graph.steps if _computes(n)] for graph in model.graph.walk()]
    found: dict[str, str] = {}
    for nodes in graphs:
        numbered = ((_LAYER.search(scoped_name(node)), node) for node in nodes)
        last = {f"layer {match[1]}": node.outputs[0] for match, node in numbered if match}
        found |= {name: label for label, name in last.items()}
    for nodes in graphs if not found else ():
        stride = len(nodes) // MOST_ROWS + 1
        found |= {node.outputs[0]: node.name for node in nodes[::-stride][::-1]}
    has_layers = any(_LAYER.search(label.replace(" ", ".")) for label in found.values())
    for name in state:
        number = _NUMBER.search(name) if has_layers else None
        found[name] = f"layer {number[1]}" if number else name
    return found


def _computes(node: Node) -> bool:
    return node.op not in _PLUMBING and bool(node.outputs) and bool(node.outputs[0])
