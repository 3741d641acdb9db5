"""One execution of a branch, a loop's body or a function, as a model of its own."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from onnxstep.execution.address import Call
from onnxstep.execution.machine import Machine
from onnxstep.execution.scenario import Scenario
from onnxstep.experiments.cutting import Piece, cut
from onnxstep.experiments.regions import Region
from onnxstep.model.bodies import bodies
from onnxstep.model.graph import Model, Node
from onnxstep.model.weights import array_weight
from onnxstep.progress import Progress
from onnxstep.tensors.constants import is_constant
from onnxstep.tensors.values import Value

SPACING = 4  # each iteration that is tried is this many times as late as the one before


@dataclass(frozen=True)
class Execution:
    model: Model
    call: Call
    values: Mapping[str, Value]  # at the graph's start

    def piece(self, fixed: Collection[str] = ()) -> Piece:
        """The weights that the graph is handed stay weights, and `fixed` values become so."""
        body = self.call.graph
        given = {name: self.values[name] for name in (*body.captures, *body.inputs)}
        weights = {
            name: array_weight(name, value)
            for name, value in given.items()
            if isinstance(value, np.ndarray) and (name in fixed or is_constant(value))
        }
        graph = replace(
            body,
            inputs=(),
            initializers={**body.initializers, **weights},
            types={name: body.type_of(name) for name in given},
        )
        outputs = tuple(name for name in dict.fromkeys(body.outputs) if name in body.producers)
        return cut(self.model, Region(body.steps, outputs), self.values.__getitem__, graph)


def callers(model: Model) -> list[Node]:
    return [node for node in model.graph.steps if bodies(model, node)]


def executions(piece: Piece, node: Node, scenario: Scenario, progress: Progress) -> list[Execution]:
    """Return the graphs that a node runs: of a loop, iterations 0, 1, 4, 16… and the last."""
    chosen: dict[int, Execution] = {}
    turn, last = 0, None
    for last in _entries(piece, node, scenario):
        progress(f"Running '{node.name}'", last.call.turn, None)
        if last.call.turn == turn:
            chosen[turn], turn = last, turn * SPACING or 1
    return list({**chosen, last.call.turn: last}.values()) if last else []


def _entries(piece: Piece, node: Node, scenario: Scenario) -> Iterator[Execution]:
    machine = Machine(piece.model, replace(scenario, inputs=piece.inputs, edits=()))
    while not machine.finished:
        machine.advance()
        if machine.entered and machine.call.depth == 1 and machine.step.node is node:
            yield Execution(piece.model, machine.call, machine.frame.copy().values)
