"""The lines of a picture, and how much each matters to the layout."""

from collections.abc import Container, Mapping

from onnxstep.model import Node, weight_preparation
from onnxstep_app.layout import LIGHT, Net
from onnxstep_app.web.graph.catalogue import Catalogue
from onnxstep_app.web.graph.families import family_of
from onnxstep_app.web.graph.folds import Folds

# When not all can run straight, masks and skips give way to the main path.
_SIDE_WEIGHT = 0.4


class Paths:
    """Tells the data's main paths from side paths and bookkeeping."""

    def __init__(self, catalogue: Catalogue, folds: Folds) -> None:
        graph = catalogue.graph
        self.light = {*catalogue.sizes, *weight_preparation(graph)}
        main = _main_inputs(catalogue, self.light)
        self.heavy = {folds.original(name) for name in (*main.values(), *graph.outputs)}
        self.spine = _spine(catalogue, folds, main)
        sources = (catalogue.sources.get(name) for name in reversed(self.spine))
        self.start = next((item for item in sources if item is not None), None)  # the spine's top


def nets_of(
    catalogue: Catalogue, folds: Folds, paths: Paths, boxes: Mapping[int, int]
) -> dict[str, Net]:
    """Return the net of each value that is drawn. `boxes` has the box of each drawn item."""
    readers = _readers(catalogue, folds, boxes)
    nets = {}
    for name, source in catalogue.sources.items():
        if readers.get(name) and source in boxes:
            is_light = catalogue.graph.producers.get(name) in paths.light
            weight = LIGHT if is_light else 1 if name in paths.heavy else _SIDE_WEIGHT
            lead = boxes.get(paths.spine.get(name, -1))
            nets[name] = Net(boxes[source], readers[name], weight, lead)
    return nets


def _readers(catalogue: Catalogue, folds: Folds, boxes: Mapping[int, int]) -> dict[str, list[int]]:
    graph = catalogue.graph
    readers: dict[str, list[int]] = {}
    for name, nodes in graph.consumers.items():
        found = [boxes[graph.positions[node]] for node in nodes if node not in folds.steps]
        readers.setdefault(folds.original(name), []).extend(found)
    for name, item in catalogue.outputs.items():
        readers.setdefault(folds.original(name), []).append(boxes[item])
    return readers


def _main_inputs(catalogue: Catalogue, ignored: Container[Node]) -> dict[Node, str]:
    """Return the input of each step that has had the most work done on it."""
    graph = catalogue.graph
    work = {name: 1 for name in catalogue.sources if name not in graph.producers}
    main = {}
    for node in graph.steps:
        if (reads := node.reads) and node not in ignored:
            main[node] = source = max(reads, key=lambda name: work.get(name, 0))
            own = 1 if family_of(node.op) in ("movement", "quantisation") else 10
            work.update(dict.fromkeys(filter(None, node.outputs), work.get(source, 0) + own))
    return main


def _spine(catalogue: Catalogue, folds: Folds, main: Mapping[Node, str]) -> dict[str, int]:
    """Follow the main inputs up from the first output. Returns the item that reads each there."""
    graph = catalogue.graph
    spine: dict[str, int] = {}
    name, reader = next(iter(catalogue.outputs.items()), ("", -1))
    while name and (name := folds.original(name)) not in spine:
        spine[name] = reader
        node = graph.producers.get(name)
        if node is None or node not in main:
            break
        name, reader = main[node], graph.positions[node]
    return spine
