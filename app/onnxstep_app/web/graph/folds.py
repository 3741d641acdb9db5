"""What the two switches leave out of a graph's picture."""

from functools import cached_property

from onnxstep.model import quantisation_pairs, readers_of
from onnxstep_app.web.graph.catalogue import Catalogue


class Folds:
    def __init__(self, catalogue: Catalogue, shapes: bool, quantisation: bool) -> None:
        self._catalogue = catalogue
        pairs = quantisation_pairs(catalogue.graph) if quantisation else {}
        self.steps = {*pairs, *(catalogue.sizes if shapes else ())}
        self._originals = {node.outputs[0]: source for node, source in pairs.items()}

    def original(self, name: str) -> str:
        """Return the value that is drawn in place of one that a folded pair made."""
        return self._originals.get(name, name)

    def shown_items(self) -> list[int]:
        """Leave out folded steps, and groups that hold nothing else."""
        catalogue = self._catalogue
        hidden = {catalogue.graph.positions[node] for node in self.steps}
        order = list(catalogue.walk(catalogue.root))
        for item in reversed(order[1:]) if hidden else ():
            members = catalogue.items[item].members
            if members and hidden.issuperset(members):
                hidden.add(item)
        return [item for item in order if item not in hidden]

    @cached_property
    def hosts(self) -> dict[int, int]:
        """Each folded step's drawn item that stands in for it, or -1."""
        graph, outputs = self._catalogue.graph, self._catalogue.outputs
        hosts: dict[int, int] = {}
        for node in sorted(self.steps, key=graph.positions.__getitem__, reverse=True):
            readers = [graph.positions[reader] for reader in readers_of(graph, node)]
            readers += [outputs[name] for name in node.outputs if name in outputs]
            hosts[graph.positions[node]] = hosts.get(readers[0], readers[0]) if readers else -1
        return hosts
