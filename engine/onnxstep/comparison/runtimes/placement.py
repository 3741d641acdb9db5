"""Which provider ran each of our nodes, from a runtime's names for the nodes that it made."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from onnxstep.execution.unrolled import Execution
from onnxstep.model.graph import Graph, Node
from onnxstep.wording import counted, listed


def providers_for(graph: Graph, placement: Mapping[str, Sequence[str]]) -> dict[Node, str]:
    """A node that was fused or folded away goes with the nearest one that reads its result."""
    own = {x: x.origin.node if isinstance(x, Execution) else x for x in graph.steps}
    if len(placement) < 2:
        return {node: provider for node in own.values() for provider in placement}
    names = {node.name for node in own.values()}
    named: dict[str, str] = {}
    for provider, kernels in placement.items():
        for kernel in kernels:
            if stem := next((each for each in _stems(kernel) if each in names), None):
                named[stem] = provider if stem == kernel else named.get(stem, provider)
    busiest = max(placement, key=lambda each: len(placement[each]))
    found: dict[Node, str] = {}
    for step in reversed(graph.steps):
        readers = (x for name in step.outputs for x in graph.consumers.get(name, ()))
        writers = (own[graph.producers[name]] for name in step.reads if name in graph.producers)
        fused = (
            named[x.name]
            for x in writers
            if x.name in named and x.name not in placement[named[x.name]]
        )
        later = (found[own[each]] for each in readers if own[each] in found)
        found[own[step]] = named.get(own[step].name) or next(fused, None) or next(later, busiest)
    return found


def placement_notes(providers: Mapping[Node, str], is_chosen: bool) -> Iterator[str]:
    counts = Counter(providers.values()).most_common()
    for provider, count in counts if is_chosen or len(counts) > 1 else ():
        ops = Counter(node.op for node, each in providers.items() if each == provider)
        kinds = f" ({listed([op for op, _ in ops.most_common()], '')})" * (provider != counts[0][0])
        yield f"{provider} ran {counted(count, 'node')}{kinds}."


def _stems(name: str) -> Iterator[str]:
    """A fused node is named after one of its parts, as in "mm/MatMulAddFusion"."""
    yield name
    yield from (name[:end] for end in reversed(range(1, len(name))) if name[end] in "/_")
