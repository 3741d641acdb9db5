"""A declared size of 0. To ONNX it means an empty tensor, but some exporters write it for "any"."""

from dataclasses import replace

from onnxstep.model.graph import Finding, Graph, Node, ValueType

# After their first input, these take a list of numbers that may be empty.
_TAKE_LISTS = ("Reduce", "Resize", "Squeeze", "Reshape", "Expand", "Tile", "Slice")


def with_zeros_opened(graph: Graph) -> tuple[Graph, list[Finding]]:
    """Make each 0 an unknown size, except in the inputs that are meant to be empty."""
    zeroed = [name for name in graph.required_inputs if 0 in (graph.type_of(name).shape or ())]
    has_data = len(zeroed) < len(graph.required_inputs)
    empty = [name for name in zeroed if has_data and _is_meant_to_be_empty(graph, name)]
    if not (name := next((each for each in zeroed if each not in empty), None)):
        return graph, []
    types = {
        key: each if key in empty else without_zeros(each) for key, each in graph.types.items()
    }
    message = (
        f"Input '{name}' is declared as {graph.type_of(name)}, and the 0 is taken as any size. "
        "onnxruntime would accept only an empty tensor, so give that size a name before you deploy."
    )
    return replace(graph, types=types), [Finding("warning", message, tensor=name)]


def _is_meant_to_be_empty(graph: Graph, name: str) -> bool:
    shape = graph.type_of(name).shape or ()

    def suits_empty(node: Node) -> bool:
        if node.op == "Concat":
            return node.attributes.get("axis") in (shape.index(0), shape.index(0) - len(shape))
        return len(shape) == 1 and node.op.startswith(_TAKE_LISTS) and name in node.inputs[1:]

    return shape.count(0) == 1 and any(map(suits_empty, graph.consumers.get(name, ())))


def without_zeros(type_: ValueType) -> ValueType:
    return replace(type_, shape=type_.shape and tuple(size or None for size in type_.shape))
