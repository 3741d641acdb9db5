"""The run loop. It knows no operator, and keeps only the values that are still needed."""

import contextvars
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from time import perf_counter

import numpy as np

from onnxstep.errors import Error, KernelError, ModelChangedError, ModelError
from onnxstep.execution.address import Address, Call
from onnxstep.execution.failures import NodeError, node_error
from onnxstep.execution.frames import Frame, Values
from onnxstep.execution.plan import Step, plan_for
from onnxstep.execution.scenario import Edit, EditError, Scenario, edited, edited_weight
from onnxstep.model.graph import Graph, Model, Node
from onnxstep.model.program import TOKEN, Driver
from onnxstep.ops.invoke import Invoke, Outputs
from onnxstep.tensors.sequences import sealed
from onnxstep.tensors.values import Value

MAX_DEPTH = 200
# NumPy copies a broadcast operand through a buffer of this many elements when its rows are much
# shorter. With the default, adding a bias takes nearly twice as long.
UFUNC_BUFFER = 1024


class Machine:
    """Advances in ticks. A tick runs a node, enters a graph, or returns from a node's last graph.

    What a tick does depends only on the frame and the scenario, which is what makes replay exact.
    After each one, `call`, `step`, `entered`, `made` and `seconds` describe it.
    """

    def __init__(self, model: Model, scenario: Scenario, root: Call | None = None) -> None:
        self.plan = plan_for(model, scenario.precision)
        self.scenario = scenario
        self._edits: dict[str, dict[str, list[Edit]]] = {}  # by name, then by prefix
        for edit in scenario.edits:
            self.add_edit(edit)
        self._edited_weights: dict[tuple[str, str], Value] = {}  # a graph may be entered often
        # Overflow and NaN are results to show, not warnings. A context is cheaper than errstate.
        self._quiet = contextvars.copy_context()
        self._quiet.run(np.seterr, all="ignore")
        self._quiet.run(np.setbufsize, UFUNC_BUFFER)
        self.call = root or Call(model.graph)
        inputs = {n: sealed(x) if isinstance(x, list) else x for n, x in scenario.inputs.items()}
        self.frame = self._new_frame(self.call, inputs)
        self._start = self.frame.copy()
        self.step: Step
        self.entered = False  # then `call` is the new one, and `made` holds its graph's inputs
        self.made: Outputs = ()
        self.seconds = 0.0

    @property
    def finished(self) -> bool:
        frame = self.frame
        return frame.parent is None and frame.position == len(frame.steps)

    def advance(self, known: Outputs | None = None) -> None:
        """Do one tick, or raise NodeError and stay put. `known` outputs spare computing them."""
        frame = owner = self.frame
        if frame.position == len(frame.steps):
            assert frame.parent is not None, "the run has finished"
            owner = frame.parent
        step = owner.steps[owner.position]
        try:
            result = self._compute(frame, step) if known is None else known
            if isinstance(result, Invoke):
                self._enter(owner, step, result, 0 if owner is frame else frame.call.turn + 1)
                return
            if len(result) != len(step.node.outputs):
                result = _fit_outputs(step.node, result)
            if self._edits and known is None:
                result = self._edited(owner.call, step.node.outputs, result)
        except ModelChangedError:
            raise
        except EditError as error:
            raise NodeError(str(error), Address(owner.call, step.node)) from error
        except Exception as error:
            result = self._supplied_outputs(owner, step.node, error)
        # Checkpoints share outer frames, so one that we return to is copied.
        self._complete(frame if owner is frame else owner.copy(), step, result)

    def add_edit(self, edit: Edit) -> None:
        """Take an edit that lies ahead. A run that is to be replayed has all in its scenario."""
        self._edits.setdefault(edit.name, {}).setdefault(edit.prefix, []).append(edit)

    def finish_step(self) -> Outputs:
        """Run the next node to its end, through any graphs that it calls."""
        depth = self.frame.call.depth
        self.advance()
        while self.frame.call.depth > depth:
            self.advance()
        return self.made

    def run_node(
        self, node: Node, values: Mapping[str, Value], call: Call | None = None
    ) -> dict[str, Value]:
        """Run one node alone, leaving any run. Weights and inputs needn't be among `values`."""
        self.frame = self._new_frame(call, {}) if call and call.depth else self._start.copy()
        self.frame.values.update({name: values[name] for name in node.reads if name in values})
        self.frame.position = self.frame.call.graph.positions[node]
        return {name: x for name, x in zip(node.outputs, self.finish_step(), strict=True) if name}

    def outputs(self) -> dict[str, Value]:
        """Return the graph's outputs, once the run has finished."""
        graph = self.frame.call.graph
        check_outputs_exist(graph)
        return {name: self.frame.values[name] for name in graph.outputs}

    def _compute(self, frame: Frame, step: Step) -> Outputs | Invoke:
        values = frame.values
        if frame.position == len(frame.steps):
            results = tuple([values[name] for name in frame.call.graph.outputs])
            if type(step.node) is Driver and frame.call.iteration is not None:
                results += (edited(None, self._edits.get(TOKEN, {}).get(frame.call.prefix(), ())),)
            start = perf_counter()
            result = self._quiet.run(frame.then, results)
        else:
            run = step.run or self.plan.bind(frame.call, step)
            inputs = list(map(values.__getitem__, step.node.inputs))
            rng = self._rng(Address(frame.call, step.node)) if step.random else None
            start = perf_counter()
            result = self._quiet.run(run, inputs, rng)
        self.seconds = perf_counter() - start
        return result

    def _complete(self, frame: Frame, step: Step, outputs: Outputs) -> None:
        names, values = step.node.outputs, frame.values
        if len(names) == 1:
            values[names[0]] = outputs[0]
        else:
            values.update(zip(names, outputs, strict=True))
        for name in step.dead:
            values.pop(name, None)
        frame.position += 1
        self.frame, self.call, self.step = frame, frame.call, step
        self.entered, self.made = False, outputs

    def _enter(self, owner: Frame, step: Step, invoke: Invoke, turn: int) -> None:
        graph, outer = invoke.graph, owner.call
        if turn >= self.scenario.max_iterations and invoke.iteration is not None:
            raise KernelError(
                f"it is still going after {turn:,} iterations, which is the limit. "
                "If it does end, raise the limit with --max-iterations"
            )
        if outer.depth >= MAX_DEPTH:
            raise KernelError(f"graphs and functions are nested more than {MAX_DEPTH} deep")
        place = (outer, step.position, invoke.name, invoke.iteration, turn, outer.depth + 1)
        call = Call(graph, *place, invoke.earlier)
        frame = self._new_frame(call, _parameters(graph, invoke))
        for name in graph.captures:
            if name in owner.values or name in owner.values.weights:
                frame.values[name] = owner.values[name]
        frame.parent, frame.then = owner, invoke.then
        self.frame, self.call, self.step = frame, call, step
        self.entered, self.made = True, tuple([frame.values[name] for name in graph.inputs])

    def _new_frame(self, call: Call, inputs: Mapping[str, Value]) -> Frame:
        graph = call.graph
        values = Values(graph.weights, self.plan.small_weights[graph], inputs)
        for name, by_prefix in self._edits.items():
            if name in graph.weights or name in graph.inputs:
                prefix = call.prefix(iterations=name not in graph.weights)
                if prefix in by_prefix and name in inputs:
                    values[name] = edited(inputs[name], by_prefix[prefix])
                elif prefix in by_prefix:
                    values[name] = self._edited_weight(graph, prefix, name)
        return Frame(call, self.plan.steps(graph), values)

    def _edited_weight(self, graph: Graph, prefix: str, name: str) -> Value:
        if (prefix, name) not in self._edited_weights:
            edits = self._edits[name][prefix]
            self._edited_weights[prefix, name] = edited_weight(graph.weights.get(name), edits)
        return self._edited_weights[prefix, name]

    def _edited(self, call: Call, names: Sequence[str], outputs: Outputs) -> Outputs:
        edits = self._edits
        return tuple(
            edited(value, edits[name].get(call.prefix(), ())) if name in edits else value
            for name, value in zip(names, outputs, strict=True)
        )

    def _supplied_outputs(self, frame: Frame, node: Node, error: Exception) -> Outputs:
        """Let a failed node pass if the user has supplied every output that is read."""
        graph, prefix = frame.call.graph, frame.call.prefix()
        edits = {name: self._edits.get(name, {}).get(prefix) for name in node.outputs}
        supplied = {name for name, given in edits.items() if given and not given[0].index}
        needed = {name for name in node.outputs if name in graph.consumers or name in graph.outputs}
        if supplied and needed <= supplied:
            self.seconds = 0.0
            with suppress(EditError):  # as when it needs the value that the node has failed to make
                return tuple(
                    edited(None, edits[n] or ()) if n in supplied else None for n in node.outputs
                )
        raise node_error(Address(frame.call, node), error, frame.values) from error

    def _rng(self, address: Address) -> np.random.RandomState:
        """Seed from where we are, so that a draw doesn't depend on what ran before it."""
        seed = address.node.attributes.get("seed")
        repeats = any(call.turn for call in address.call.outwards())
        if seed is not None and not repeats:
            return np.random.RandomState(int(seed) % 2**32)  # as ONNX's test cases assume
        text = f"{self.scenario.seed if seed is None else seed} {address}"
        digest = hashlib.sha256(text.encode(errors="replace")).digest()
        return np.random.RandomState(np.frombuffer(digest, "<u4"))


def stream(machine: Machine) -> Iterator[tuple[Node, Outputs]]:
    """Run to the end, yielding each node of the main graph with its outputs."""
    machine.plan.model.check_unchanged()
    while not machine.finished:
        outputs = machine.finish_step()
        yield machine.step.node, outputs


def execute(model: Model, scenario: Scenario) -> dict[str, Value]:
    """Return a model's outputs, holding no more than the live values on the way."""
    machine = Machine(model, scenario)
    for _ in stream(machine):
        pass
    return machine.outputs()


def check_outputs_exist(graph: Graph) -> None:
    for name in graph.outputs:
        if not graph.defines(name):
            raise ModelError(f"No node produces '{name}', which is an output of the model.")


def _parameters(graph: Graph, invoke: Invoke) -> dict[str, Value]:
    count = len(invoke.arguments)
    names = graph.inputs if count == len(graph.inputs) else graph.required_inputs
    if count != len(names):
        raise Error(f"its graph '{invoke.name}' takes {len(names)} inputs, but is given {count}")
    for argument in invoke.arguments:
        if isinstance(argument, np.ndarray):
            argument.setflags(write=False)
    return dict(zip(names, invoke.arguments, strict=True))


def _fit_outputs(node: Node, outputs: Outputs) -> Outputs:
    """Drop results that the node doesn't take, and pad for trailing outputs that it omits."""
    if any(node.outputs[len(outputs) :]):
        raise KernelError(f"it has {len(node.outputs)} outputs, but only {len(outputs)} were made")
    return (*outputs, *[None] * len(node.outputs))[: len(node.outputs)]
