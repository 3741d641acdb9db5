"""The tensors at which a model can pass from the original's nodes to the copy's, and back."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from onnxstep.comparison.alignment.catalogue import Match
from onnxstep.comparison.alignment.layouts import PLAIN, Layout, channel_orders
from onnxstep.comparison.alignment.likeness import is_distinctive
from onnxstep.comparison.models.inputs import fit_input
from onnxstep.comparison.models.real_values import Scaling
from onnxstep.comparison.models.source import SecondModel
from onnxstep.execution.unrolled import Execution
from onnxstep.experiments.sides import Side
from onnxstep.model.folding import free_of_data
from onnxstep.model.graph import Graph, Model, Node
from onnxstep.tensors import dtypes
from onnxstep.tensors.values import DType

SAME = 1e-6  # the distance below which two float32 results differ only in the order of their sums
_PRODUCTS = ("MatMul", "Gemm", "Einsum")


class Place(NamedTuple):
    """A tensor as its own graph names it."""

    graph: Graph
    name: str


Locate = Callable[[str], Place]  # takes a name of an unrolled graph


@dataclass(frozen=True, eq=False)
class Seam:
    ours: str
    theirs: str
    dtype: DType | None = None  # of ours, where it is known
    # Their tensors that hold the same values, `theirs` among them, each with its type.
    views: Mapping[str, DType | None] = field(default_factory=dict)
    scaling: Scaling | None = None  # how they round it
    order: tuple[int, ...] | None = None  # theirs is ours transposed like this
    is_same: bool = False  # given the same inputs, both made the same values


class Seams:
    """Gathered from the alignment of one sample, or of several that reach different branches."""

    def __init__(self, ours: Model, theirs: Model) -> None:
        self._models = ours, theirs
        self.inside: dict[tuple[Graph, Graph], dict[str, Seam]] = {}  # by our name
        self.graphs: dict[Graph, Graph] = {}  # their graph for each of ours that ran
        self.inputs: dict[str, str] = {}  # ours for each of theirs
        self.outputs: dict[str, tuple[str, Layout]] = {}  # theirs for each of ours
        self.work: Counter[Node] = Counter()  # multiplications, or else elements, by our node
        self.dtypes: dict[Place, DType] = {}

    def add(self, side: Side, source: SecondModel) -> None:
        self.inputs = source.inputs
        for name in side.graph.outputs:
            if name in source.pairs and name not in source.missing_outputs:
                self.outputs.setdefault(
                    name, (source.their_name_of(name), source.pairs[name].layout)
                )
            elif name in source.graph.outputs:  # it fails before that, which may be the damage
                self.outputs.setdefault(name, (name, PLAIN))
        roots = self._models[0].graph, self._models[1].graph
        ours, theirs = (
            partial(_place, roots[0], side.graph),
            partial(_place, roots[1], source.graph),
        )
        self._note_types(side, source, ours, theirs)
        for other, name in self.inputs.items():
            self.inside.setdefault(roots, {}).setdefault(
                name, _input_seam(side, source, name, other)
            )
        for name, match in _reliable(side, source):
            counterpart = match.candidate.name
            a, b = ours(name), theirs(counterpart)
            self._pair_graphs(side.graph.producers[name], source.graph.producers[counterpart])
            seams = self.inside.setdefault((a.graph, b.graph), {})
            if a.name not in seams and a.graph.defines(a.name) and b.graph.defines(b.name):
                seams[a.name] = _seam(a.name, side.value(name).dtype, source, match, theirs)

    def forced(self, ours: Place, theirs: Place) -> Seam:
        """Return a seam for tensors that correspond by position, such as two graphs' outputs."""
        a, b = (self.dtypes.get(x) or x.graph.type_of(x.name).dtype for x in (ours, theirs))
        return Seam(ours.name, theirs.name, a, {theirs.name: b})

    def _note_types(self, side: Side, source: SecondModel, ours: Locate, theirs: Locate) -> None:
        is_counted = set(self.work)
        for node in side.graph.steps:
            for name in filter(None, node.outputs):
                if isinstance(value := side.value(name), np.ndarray):
                    self.dtypes[ours(name)] = value.dtype
                    if (own := _own(node)) not in is_counted:
                        self.work[own] += value.size * _depth(side, node)
        for name in source.graph.producers:
            if (dtype := source.dtype_of(name)) is not None:
                self.dtypes[theirs(name)] = dtype

    def _pair_graphs(self, ours: Node, theirs: Node) -> None:
        if isinstance(ours, Execution) and isinstance(theirs, Execution):
            calls = zip(ours.origin.call.outwards(), theirs.origin.call.outwards(), strict=False)
            for a, b in calls:
                self.graphs.setdefault(a.graph, b.graph)


def _own(node: Node) -> Node:
    return node.origin.node if isinstance(node, Execution) else node


def _place(root: Graph, flat: Graph, name: str) -> Place:
    node = flat.producers[name]
    if not isinstance(node, Execution):
        return Place(root, name)
    call = node.origin.call
    return Place(call.graph, name.removeprefix(call.prefix()))


def _depth(side: Side, node: Node) -> int:
    """Return the multiplications behind each element of a node's result."""
    if node.op.startswith("Conv") and len(node.inputs) > 1:
        return int(np.prod(side.value(node.inputs[1]).shape[1:]))
    return int(np.prod(side.value(node.inputs[0]).shape[-1:])) if node.op in _PRODUCTS else 1


def _reliable(side: Side, source: SecondModel) -> Iterator[tuple[str, Match]]:
    """Yield the pairs that will hold for other inputs too, with one for each tensor of theirs.

    Sizes, flags and tensors that only one input has reached may be equal by chance.
    """
    ours, theirs = side.graph, source.graph
    fixed = {name for node in free_of_data(ours) for name in node.outputs}
    mine = _inputs_behind(ours, {name: name for name in ours.inputs})
    other = _inputs_behind(theirs, source.inputs)
    taken = set[str]()
    for name in sorted(source.pairs.keys() & ours.producers.keys(), key=lambda x: _rank(ours, x)):
        match, value = source.pairs[name], side.value(name)
        counterpart, layout = match.candidate.name, match.layout
        if counterpart in taken or counterpart not in theirs.producers or match.quantise:
            continue
        is_moved = layout.order is not None and len(layout.order) == len(match.candidate.shape)
        is_float = isinstance(value, np.ndarray) and dtypes.is_float(value.dtype)
        is_sound = is_float and is_distinctive(value) and name not in fixed
        is_sound = is_sound and mine[name] == other[counterpart]
        if is_float and (layout == PLAIN or is_moved) and (is_sound or name in ours.outputs):
            taken.add(counterpart)
            yield name, match


def _rank(graph: Graph, name: str) -> tuple[bool, int]:
    """Of several tensors with one counterpart, the last is what their readers get."""
    return name not in graph.outputs, -graph.positions[graph.producers[name]]


def _inputs_behind(graph: Graph, names: Mapping[str, str]) -> dict[str, frozenset[str]]:
    """Return the inputs whose values each tensor depends on, under the names given."""
    behind = {
        name: frozenset([ours]) for name, ours in names.items() if name in graph.required_inputs
    }
    for node in graph.steps:
        read = () if node.op in ("Shape", "Size") else (behind.get(n, ()) for n in node.reads)
        behind |= dict.fromkeys(node.outputs, frozenset[str]().union(*read))
    return behind


def _seam(ours: str, dtype: DType, source: SecondModel, match: Match, locate: Locate) -> Seam:
    real, name = source.real, match.candidate.name
    scaling, place = real.scalings.get(name), locate(name)
    views = {place.name: source.dtype_of(name)}
    for each in (x for x in _conversions_of(source, name) if locate(x).graph is place.graph):
        maker, own = source.graph.producers[each], source.dtype_of(each)
        if scaling and real.scalings.get(each) == scaling:
            views[locate(each).name] = own
        elif not scaling and maker.op == "Cast" and own is not None and dtypes.is_float(own):
            views.update({locate(each).name: own} if maker.inputs == (name,) else {})
    is_same = match.distance <= SAME and views[place.name] == dtype and not scaling
    return Seam(ours, place.name, dtype, views, scaling, match.layout.order, is_same)


def _conversions_of(source: SecondModel, name: str) -> list[str]:
    """Return a tensor's origin, and all that is only converted from that."""
    graph, real = source.graph, source.real
    queue = [real.origin(name) if name in real.scalings else name]
    for each in queue:
        readers = (x for x in graph.consumers.get(each, ()) if x.inputs[:1] == (each,))
        queue += [x.outputs[0] for x in readers if x in real.conversions or x.op == "Cast"]
    return [each for each in queue if each in graph.producers]


def _input_seam(side: Side, source: SecondModel, ours: str, theirs: str) -> Seam:
    value = side.scenario.inputs[ours]
    fitted = fit_input(value, source.graph.type_of(theirs), "", [])
    if not isinstance(value, np.ndarray):
        return Seam(ours, theirs, None, {theirs: None})
    orders = channel_orders(value.shape) if fitted.shape != value.shape else []
    order = next((x for x in orders if value.transpose(x).shape == fitted.shape), None)
    return Seam(ours, theirs, value.dtype, {theirs: fitted.dtype}, None, order)
