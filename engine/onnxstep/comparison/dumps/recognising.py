"""Tells saved activations from inputs, by what their names say about a model."""

from pathlib import Path
from typing import NamedTuple

from onnxstep.comparison.dumps.contents import Dump, Labels
from onnxstep.comparison.dumps.modules import module_keys
from onnxstep.model.graph import Graph


class Holdings(NamedTuple):
    """How many of a file's or a folder's tensors are of each kind."""

    inputs: int
    results: int  # of nodes or modules, or outputs with no name
    total: int


def holdings_of(path: Path, graph: Graph) -> Holdings:
    dump = Dump(path)
    labels = Labels(dump, graph, {})
    # A bare number is a file's place in a series more often than it is a tensor's name.
    named = (keys for name, keys in labels.named.items() if name in graph.producers)
    results = {key for keys in named for key in keys if not key.isdigit() or len(dump.entries) > 1}
    results |= {*labels.unnamed_outputs(), *module_keys(graph, dump.entries)}
    inputs = set(labels.inputs.values())
    return Holdings(len(inputs), len(results - inputs), len(dump.entries))
