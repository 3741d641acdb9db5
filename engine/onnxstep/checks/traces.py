"""One run, of which only the shapes and the outputs are kept."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from onnxstep.errors import ModelChangedError, ModelError
from onnxstep.execution.address import Address
from onnxstep.execution.failures import NodeError
from onnxstep.execution.machine import Machine
from onnxstep.execution.scenario import Scenario
from onnxstep.experiments.walking import walk
from onnxstep.model.graph import Model
from onnxstep.progress import Beat
from onnxstep.tensors.values import Shape, Value


class Shapes(NamedTuple):
    """Of a node's inputs and outputs. What is no tensor has None."""

    address: Address
    inputs: tuple[Shape | None, ...]
    outputs: tuple[Shape | None, ...]  # none if it failed


@dataclass
class Trace:
    steps: dict[str, Shapes] = field(default_factory=dict)  # each node's first, by its site
    outputs: Mapping[str, Value] = field(default_factory=dict)
    stop: str = ""  # why it has no outputs
    failure: NodeError | None = None
    failed: Shapes | None = None
    draws: bool = False  # random numbers, perhaps


def trace(model: Model, scenario: Scenario, beat: Beat) -> Trace:
    found, machine = Trace(), Machine(model, scenario)
    try:
        for step in walk(machine):
            shapes = (tuple(map(shape_of, each)) for each in (step.inputs, step.outputs))
            found.steps.setdefault(step.site, Shapes(step.address, *shapes))
            found.draws |= bool(machine.step.random)
            beat()
        found.outputs = machine.outputs()
    except ModelChangedError:
        raise
    except ModelError as error:  # an output that nothing makes
        found.stop = str(error)
    except NodeError as error:
        found.stop = f"The run stops at node '{error.address}'."
        values, weights = machine.frame.values, machine.frame.call.graph.weights
        given = (
            weights[name].shape if name in weights else shape_of(values.get(name))
            for name in error.address.node.inputs
        )
        found.failure, found.failed = error, Shapes(error.address, tuple(given), ())
    return found


def shape_of(value: Value) -> Shape | None:
    return value.shape if isinstance(value, np.ndarray) else None
