"""Finds the bookkeeping that a picture of a graph can leave out. The graph is never changed."""

from onnxstep.model.graph import Graph, Node

# The largest constant that is taken for a list of sizes, axes or pads.
_SMALL = 16

_MEASURES = frozenset({"Shape", "Size"})

# Operators that give a short list of numbers when they are given short lists.
_ARITHMETIC = frozenset({
    "Abs", "Add", "And", "Cast", "CastLike", "Ceil", "Clip", "Concat", "Div", "Equal", "Flatten",
    "Floor", "Gather", "Greater", "GreaterOrEqual", "Identity", "Less", "LessOrEqual", "Max", "Min",
    "Mod", "Mul", "Neg", "Not", "Or", "Pow", "Reciprocal", "ReduceMax", "ReduceMin", "ReduceProd",
    "ReduceSum", "Reshape", "Slice", "Split", "Sqrt", "Squeeze", "Sub", "Transpose", "Unsqueeze",
    "Where",
})  # fmt: skip

# For each operator, the inputs that are sizes, axes or bounds rather than data.
_SIZE_INPUTS = {
    "ConstantOfShape": (0,),
    "Expand": (1,),
    "Pad": (1, 3),
    "Range": (0, 1, 2),
    "Reshape": (1,),
    "Resize": (1, 2, 3),
    "Slice": (1, 2, 3, 4),
    "Split": (1,),
    "Squeeze": (1,),
    "Tile": (1,),
    "TopK": (1,),
    "Unsqueeze": (1,),
    "Upsample": (1,),
}


def shape_arithmetic(graph: Graph) -> frozenset[Node]:
    """Return the steps that only work out sizes, such as Shape, Gather, Unsqueeze, Concat."""
    outputs = set(graph.outputs)
    found = _computed_from_sizes(graph)
    free = free_of_data(graph)
    for node in reversed(graph.steps):
        if node in free and _used_only_as_size(graph, node, found):
            found.add(node)
    return frozenset(node for node in found if outputs.isdisjoint(node.outputs))


def quantisation_pairs(graph: Graph) -> dict[Node, str]:
    """Return the Quantize and Dequantize steps that cancel out, each with the value it stands for.

    A DequantizeLinear of a weight counts too: its other half was applied before the export.
    """
    pairs: dict[Node, str] = {}
    outputs = set(graph.outputs)
    for node in graph.steps:
        if not _converts(graph, node, "QuantizeLinear", "DequantizeLinear"):
            continue
        source, result = node.inputs[0], node.outputs[0]
        producer = graph.producers.get(source)
        if node.op == "QuantizeLinear":
            readers = graph.consumers.get(result, [])
            undone = all(_converts(graph, reader, "DequantizeLinear") for reader in readers)
            if readers and undone and result not in outputs:
                pairs[node] = pairs.get(producer, source) if producer else source
        elif producer in pairs:
            pairs[node] = pairs[producer]
        elif source in graph.weights and result not in outputs:
            pairs[node] = source
    return pairs


def weight_preparation(graph: Graph) -> list[Node]:
    """Return the steps that read only weights, or what other such steps made, in order."""
    fixed = set(graph.weights)
    found = []
    for node in graph.steps:
        if fixed.issuperset(node.reads):
            fixed.update(node.outputs)
            found.append(node)
    return found


def readers_of(graph: Graph, node: Node) -> list[Node]:
    """Return the steps that read what a step makes."""
    return [reader for name in node.outputs for reader in graph.consumers.get(name, ())]


def _converts(graph: Graph, node: Node, *ops: str) -> bool:
    """Tell whether a step is one of these operators, with a fixed scale and zero point."""
    return (
        node.op in ops
        and node.domain in ("", "com.microsoft")
        and bool(node.inputs and node.outputs)
        and all(not name or name in graph.weights for name in node.inputs[1:])
    )


def _computed_from_sizes(graph: Graph) -> set[Node]:
    found: set[Node] = set()
    small = {name for name, weight in graph.weights.items() if weight.size <= _SMALL}
    sizes: set[str] = set()
    for node in graph.steps:
        if node.domain:
            continue
        reads = node.reads
        on_lists = node.op in _ARITHMETIC and all(n in sizes or n in small for n in reads)
        if node.op in _MEASURES or (on_lists and not sizes.isdisjoint(reads)):
            found.add(node)
            sizes.update(node.outputs)
        elif on_lists:
            small.update(node.outputs)
    return found


def free_of_data(graph: Graph) -> set[Node]:
    """Return the steps whose results follow from constants and shapes alone."""
    found: set[Node] = set()
    known = set(graph.weights)
    for node in graph.steps:
        if not node.subgraphs and (node.op in _MEASURES or known.issuperset(node.reads)):
            found.add(node)
            known.update(node.outputs)
    return found


def _used_only_as_size(graph: Graph, node: Node, found: set[Node]) -> bool:
    uses = [(reader, name) for name in node.outputs for reader in graph.consumers.get(name, ())]
    return bool(uses) and all(_takes_as_size(reader, name, found) for reader, name in uses)


def _takes_as_size(reader: Node, name: str, found: set[Node]) -> bool:
    if reader in found:
        return True
    places = [place for place, given in enumerate(reader.inputs) if given == name]
    return bool(places) and set(places) <= set(_SIZE_INPUTS.get(reader.op, ()))
