"""One graph as boxes and lines, with or without its bookkeeping folded away."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from typing import Any

from onnxstep.model import Node, bodies_of, scope_of
from onnxstep.wording import counted
from onnxstep_app.layout import LIGHT, Box, Diagram, Frame, Layout, Route
from onnxstep_app.web.graph import cards
from onnxstep_app.web.graph.cards import Card, Row
from onnxstep_app.web.graph.catalogue import Catalogue
from onnxstep_app.web.graph.folds import Folds
from onnxstep_app.web.graph.groups import DOMINANT_SHARE, SHOWN_WHOLE
from onnxstep_app.web.graph.nets import Paths, nets_of
from onnxstep_app.web.inspector.operators import formal_names

# An overview with fewer closed groups than this opens the largest, unless even that is small.
_FEWEST_GROUPS = 4
_LEAST_SHARE_OPENED = 0.3
_ALIKE = 0.9  # of an encoder and a decoder this close in size, both open or neither


class Picture:
    def __init__(
        self,
        catalogue: Catalogue,
        roles: Mapping[tuple[str, str], str],
        fold_shapes: bool,
        fold_quantisation: bool,
    ) -> None:
        self._catalogue, self._graph, self._roles = catalogue, catalogue.graph, roles
        self._folds = Folds(catalogue, fold_shapes, fold_quantisation)
        self._weight_texts: dict[str, str] = {}
        self._labels: dict[tuple[str, str, int, int], list[str]] = {}
        self._items = self._folds.shown_items()
        self._boxes = {item: box for box, item in enumerate(self._items)}
        self._cards = [self._card(item) for item in self._items]
        paths = Paths(catalogue, self._folds)
        self._start = paths.start
        nets = nets_of(catalogue, self._folds, paths, self._boxes)
        self._are_light = [int(net.weight == LIGHT) for net in nets.values()]
        self._tensors = [catalogue.tensors[name] for name in nets]
        boxes = [self._box(item, card) for item, card in zip(self._items, self._cards, strict=True)]
        self._layout = Layout(Diagram(boxes, list(nets.values())))

    def overview(self) -> list[int]:
        """Choose the groups that start open: enough to show the model's main parts."""
        items, total = self._catalogue.items, len(self._graph.steps)
        if total <= SHOWN_WHOLE:
            return [item for item in self._items[1:] if items[item].size and items[item].members]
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
            "start": self._start,
            "boxes": [self._frame_json(frame) for frame in frames],
            "routes": [self._route_json(route) for route in drawing.routes],
            "hosts": self._folds.hosts,
        }

    def _groups_in(self, group: int) -> list[int]:
        items = self._catalogue.items
        return [item for item in items[group].members if items[item].kind in ("group", "section")]

    def _box(self, number: int, card: Card) -> Box:
        item = self._catalogue.items[number]
        parent = self._boxes.get(item.parent, 0)
        if item.kind == "sizes":
            return Box(*cards.sizes_card_size(card), parent)
        return Box(*cards.card_size(card, bool(item.members)), parent)

    def _card(self, number: int) -> Card:
        catalogue, steps = self._catalogue, self._graph.steps
        item = catalogue.items[number]
        if item.kind == "node":
            node = steps[number]
            rows = [*self._body_rows(node), *self._input_rows(node)]
            return Card(node.op, self._note(node), cards.limit_rows(rows))
        if item.kind in ("group", "section") and number != catalogue.root:
            summary = cards.summary_row(catalogue.steps_in(number), catalogue.weights)
            return Card(item.name, str(item.size), (summary,))
        if item.members:
            return Card(item.name, str(len(item.members)))
        return Card(item.name, self._roles.get((item.kind, item.name), ""))

    def _note(self, node: Node) -> str:
        """Give a node's telling attribute, and its module if that has no box of its own."""
        items, path = self._catalogue.items, scope_of(node)
        around = items[items[self._graph.positions[node]].parent].scope
        own = path[len(around) :] if path[: len(around)] == around else ()
        module, attribute = cards.module_note(node, own) if own else "", cards.attribute_note(node)
        return f"{module}, {attribute}" if module and attribute else module or attribute

    def _body_rows(self, node: Node) -> Iterator[Row]:
        for name in self._catalogue.body_names(node):
            graph = bodies_of(self._catalogue.model, node).get(name)
            yield Row("body", name, counted(len(graph.steps), "step") if graph else "")

    def _input_rows(self, node: Node) -> Iterator[Row]:
        weights, tensors = self._catalogue.weights, self._catalogue.tensors
        for place, given in enumerate(node.inputs):
            name = self._folds.original(given)
            if name in weights:
                if name not in self._weight_texts:
                    self._weight_texts[name] = cards.weight_text(weights[name])
                text = self._weight_texts[name]
                yield Row("weight", self._label(node, place), text, tensors[name])
            elif self._graph.producers.get(name) in self._folds.steps:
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
