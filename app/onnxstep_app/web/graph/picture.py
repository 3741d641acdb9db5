"""One graph as boxes and lines, with or without its bookkeeping folded away."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any

from onnxstep.model.folding import quantisation_pairs, shape_arithmetic, weight_preparation
from onnxstep.model.graph import Graph, Node
from onnxstep.model.scopes import scope_of
from onnxstep_app.layout import LIGHT, Box, Diagram, Frame, Layout, Net, Route
from onnxstep_app.web.graph import cards
from onnxstep_app.web.graph.cards import Card, Row
from onnxstep_app.web.graph.catalogue import Catalogue
from onnxstep_app.web.graph.families import family_of
from onnxstep_app.web.graph.groups import DOMINANT_SHARE, SHOWN_WHOLE
from onnxstep_app.web.inspector.operators import formal_names

# An overview with fewer closed groups than this opens the largest, unless even that is small.
_FEWEST_GROUPS = 4
_LEAST_SHARE_OPENED = 0.3
_ALIKE = 0.9  # of an encoder and a decoder this close in size, both open or neither
# When not all can run straight, masks and skips give way to the main path.
_SIDE_WEIGHT = 0.4


class Picture:
    def __init__(self, catalogue: Catalogue, fold_shapes: bool, fold_quantisation: bool) -> None:
        self._catalogue, graph = catalogue, catalogue.graph
        self._graph = graph
        self._sizes = shape_arithmetic(graph)
        pairs = quantisation_pairs(graph) if fold_quantisation else {}
        self._stands_for = {node.outputs[0]: source for node, source in pairs.items()}
        self._folded = {*pairs, *(self._sizes if fold_shapes else ())}
        self._weight_texts: dict[str, str] = {}
        self._labels: dict[tuple[str, str, int, int], list[str]] = {}
        self._items = self._shown_items()
        self._boxes = {item: box for box, item in enumerate(self._items)}
        self._cards = [self._card(item) for item in self._items]
        nets = dict(self._nets())
        self._are_light = [int(net.weight == LIGHT) for net in nets.values()]
        self._tensors = [catalogue.tensors[name] for name in nets]
        boxes = [self._box(item, card) for item, card in zip(self._items, self._cards, strict=True)]
        self._layout = Layout(Diagram(boxes, list(nets.values())))

    def overview(self) -> list[int]:
        """Choose the groups that start open: enough to show the model's main parts."""
        items, total = self._catalogue.items, len(self._graph.steps)
        if total <= SHOWN_WHOLE:
            return [item for item in self._items[1:] if items[item].members]
        opened: list[int] = []
        closed = self._groups_in(self._catalogue.root)
        while closed:
            largest = max(closed, key=lambda item: items[item].size)
            share = DOMINANT_SHARE if len(closed) >= _FEWEST_GROUPS else _LEAST_SHARE_OPENED
            is_alike = opened and items[largest].size >= _ALIKE * items[opened[-1]].size
            if items[largest].size <= share * total and not is_alike:
                break
            opened.append(largest)
            closed.remove(largest)
            closed += self._groups_in(largest)
        return opened

    def scene(self, opened: Collection[int]) -> dict[str, Any]:
        """Return what the canvas draws when these groups are open."""
        drawing = self._layout.draw([self._boxes[item] for item in opened if item in self._boxes])
        root, *frames = drawing.frames
        return {
            "size": [round(root.width), round(root.height)],
            "opened": list(opened),
            "boxes": [self._frame_json(frame) for frame in frames],
            "routes": [self._route_json(route) for route in drawing.routes],
            "hosts": self._hosts(),
        }

    def _groups_in(self, group: int) -> list[int]:
        items = self._catalogue.items
        return [item for item in items[group].members if items[item].members]

    def _shown_items(self) -> list[int]:
        """Leave out folded steps, and groups that hold nothing else."""
        catalogue, positions = self._catalogue, self._graph.positions
        hidden = {positions[node] for node in self._folded}
        order = list(catalogue.walk(catalogue.root))
        for item in reversed(order[1:]) if hidden else ():
            members = catalogue.items[item].members
            if members and hidden.issuperset(members):
                hidden.add(item)
        return [item for item in order if item not in hidden]

    def _hosts(self) -> dict[int, int]:
        """Map each folded step to a drawn item that stands in for it, or to -1."""
        graph = self._graph
        hosts: dict[int, int] = {}
        for position in sorted((graph.positions[node] for node in self._folded), reverse=True):
            outputs = graph.steps[position].outputs
            readers = [graph.positions[r] for n in outputs for r in graph.consumers.get(n, ())]
            readers += [self._catalogue.outputs[n] for n in outputs if n in self._catalogue.outputs]
            hosts[position] = hosts.get(readers[0], readers[0]) if readers else -1
        return hosts

    def _nets(self) -> Iterator[tuple[str, Net]]:
        catalogue, graph, boxes = self._catalogue, self._graph, self._boxes
        readers: dict[str, list[int]] = {}
        for name, nodes in graph.consumers.items():
            found = [boxes[graph.positions[node]] for node in nodes if node not in self._folded]
            readers.setdefault(self._stands_for.get(name, name), []).extend(found)
        for name, item in catalogue.outputs.items():
            readers.setdefault(self._stands_for.get(name, name), []).append(boxes[item])
        light = {*self._sizes, *weight_preparation(graph)}
        main = _main_inputs(graph, light)
        heavy = {self._stands_for.get(name, name) for name in (*main.values(), *graph.outputs)}
        leads = self._leads(main)
        for name, source in catalogue.sources.items():
            if readers.get(name) and source in boxes:
                is_light = graph.producers.get(name) in light
                weight = LIGHT if is_light else 1 if name in heavy else _SIDE_WEIGHT
                yield name, Net(boxes[source], readers[name], weight, leads.get(name))

    def _leads(self, main: dict[Node, str]) -> dict[str, int]:
        """Map each value on the spine to the box that reads it there."""
        graph, leads = self._graph, {}
        name = next(iter(graph.outputs), "")
        box = self._boxes.get(self._catalogue.outputs.get(name, -1))
        while box is not None and (name := self._stands_for.get(name, name)) not in leads:
            leads[name] = box
            node = graph.producers.get(name)
            if node not in main:
                break
            name, box = main[node], self._boxes.get(graph.positions[node])
        return leads

    def _box(self, number: int, card: Card) -> Box:
        item = self._catalogue.items[number]
        return Box(*cards.card_size(card, bool(item.members)), self._boxes.get(item.parent, 0))

    def _card(self, number: int) -> Card:
        catalogue, steps = self._catalogue, self._graph.steps
        item = catalogue.items[number]
        if item.kind == "node":
            node = steps[number]
            rows = [Row("body", name) for name in catalogue.body_names(node)]
            rows += self._input_rows(node)
            return Card(node.op, self._note(node), cards.limit_rows(rows))
        if item.kind == "section":
            inside = (steps[each] for each in catalogue.walk(number) if each < len(steps))
            return Card(item.name, str(item.size), [Row("text", cards.operator_summary(inside))])
        return Card(item.name, str(item.size) if item.kind == "group" else "")

    def _note(self, node: Node) -> str:
        """Name the module that a node is in, if that is too small to have a box of its own."""
        items, path = self._catalogue.items, scope_of(node)
        around = items[items[self._graph.positions[node]].parent].scope
        own = path[len(around) :] if path[: len(around)] == around else ()
        return cards.module_note(node, own) or cards.attribute_note(node)

    def _input_rows(self, node: Node) -> Iterator[Row]:
        weights, tensors = self._catalogue.weights, self._catalogue.tensors
        for place, given in enumerate(node.inputs):
            name = self._stands_for.get(given, given)
            if name in weights:
                if name not in self._weight_texts:
                    self._weight_texts[name] = cards.weight_text(weights[name])
                text = self._weight_texts[name]
                yield Row("weight", self._label(node, place), text, tensors[name])
            elif self._graph.producers.get(name) in self._folded:
                yield Row("computed", self._label(node, place), "computed", tensors[name])

    def _label(self, node: Node, place: int) -> str:
        """Return what the operator calls an input, such as "W"."""
        key = node.domain, node.op, node.opset, len(node.inputs)
        if key not in self._labels:
            self._labels[key], _ = formal_names(self._catalogue.model, node)
        label = self._labels[key][place]
        return f"in {label}" if label.isdigit() else label

    def _frame_json(self, frame: Frame) -> list[Any]:
        box, x, y, width, height = frame
        return [self._items[box], x, y, width, height, *self._cards[box]]

    def _route_json(self, route: Route) -> list[Any]:
        nets, points, arrow, room = route
        tensors = [self._tensors[net] for net in nets]
        return [tensors, list(chain(*points)), int(arrow), room, self._are_light[nets[0]]]


def _main_inputs(graph: Graph, ignored: Collection[Node]) -> dict[Node, str]:
    """Return the input of each step that has had the most work done on it."""
    work = dict.fromkeys(graph.required_inputs, 1)
    main = {}
    for node in graph.steps:
        if node.inputs and node not in ignored:
            main[node] = source = max(node.inputs, key=lambda name: work.get(name, 0))
            own = 1 if family_of(node.op) in ("movement", "quantisation") else 10
            work.update(dict.fromkeys(filter(None, node.outputs), work.get(source, 0) + own))
    return main
