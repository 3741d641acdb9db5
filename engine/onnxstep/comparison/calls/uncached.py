"""A decoder given the whole text, as the other side of one call that reads a cache."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from onnxstep.comparison.alignment.catalogue import Candidate, Catalogue
from onnxstep.comparison.alignment.source import AlignedSource
from onnxstep.comparison.source import Context
from onnxstep.execution.scenario import Scenario
from onnxstep.execution.unrolled import Execution
from onnxstep.experiments.sides import Side
from onnxstep.model.graph import Graph, Model
from onnxstep.tensors.values import Shape, Value


class Uncached(AlignedSource):
    """Each of its tensors that has an axis of positions is offered whole, and at the last alone.

    The others, such as lengths, differ between the two paths by right.
    """

    is_our_executor = True

    def __init__(
        self,
        model: Model,
        scenario: Scenario,
        ids: str,  # its input for the text
        outputs: Mapping[str, str | None],  # its output for each of ours
        label: str,
    ) -> None:
        super().__init__(label, {})
        self._model, self._scenario, self._ids, self._outputs = model, scenario, ids, outputs
        self._length = scenario.inputs[ids].shape[-1]

    def open(self, context: Context) -> None:
        self._side = Side(self._model, self._scenario, context.budget, context.progress)
        ours, theirs = context.ours, self._side.graph
        made = [*theirs.required_inputs, *theirs.producers]
        forms = {name: list(self._forms(name)) for name in made}
        by_own_name = {_own_name(theirs, name): found for name, found in forms.items()}
        named = {
            name: fitting
            for name in ours.graph.producers
            if (found := by_own_name.get(_own_name(ours.graph, name)))
            if (fitting := _of_shape(found, np.shape(ours.value(name))))
        }
        outputs = {
            name: fitting[0]
            for name, their_name in self._outputs.items()
            if their_name in theirs.outputs and name in ours.graph.outputs
            for found in [forms.get(their_name) or [self._candidate(their_name, None)]]
            if (fitting := _of_shape(found, np.shape(ours.value(name))))
        }
        inputs = {
            name: fitting[0]
            for name, value in context.inputs.items()
            if (fitting := _of_shape(forms.get(name, []), np.shape(value)))
            if name in theirs.inputs and np.array_equal(fitting[0].read(), value)
        }
        catalogue = Catalogue(
            # A token's id may equal its position by chance.
            [each for name, found in forms.items() if name != self._ids for each in found],
            fixed={name: each for name, each in outputs.items() if name in ours.graph.producers},
            named=named,
            inputs=inputs,
            followers=_followers(theirs, forms),
        )
        self.align(context, catalogue, {}, {})
        self.take_outputs(context, outputs)

    def _forms(self, name: str) -> Iterator[Candidate]:
        value = self._side.value(name)
        shape = value.shape if isinstance(value, np.ndarray) else ()
        if axes := [axis for axis, size in enumerate(shape) if size == self._length]:
            yield from (self._candidate(name, axis) for axis in (*axes, None))

    def _candidate(self, name: str, axis: int | None) -> Candidate:
        read = partial(self._read, name, axis)
        return Candidate.of(name, read(), read)

    def _read(self, name: str, axis: int | None) -> Value:
        value = self._side.value(name)
        return value if axis is None else value[(*[slice(None)] * axis, slice(-1, None))]


def _own_name(graph: Graph, name: str) -> str:
    """The two paths of a merged model are two branches, whose tensors have the same names."""
    node = graph.producers.get(name)
    return name.removeprefix(node.origin.call.prefix()) if isinstance(node, Execution) else name


def _of_shape(forms: list[Candidate], shape: Shape) -> list[Candidate]:
    return [each for each in forms if each.shape == shape]


def _followers(
    graph: Graph, forms: Mapping[str, list[Candidate]]
) -> dict[Candidate, list[Candidate]]:
    return {
        source: [each for node in readers for n in node.outputs for each in forms.get(n, ())]
        for name, readers in graph.consumers.items()
        for source in forms.get(name, ())
    }
