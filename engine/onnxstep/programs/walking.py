"""Goes through a program call by call, and describes one call as a run of its own."""

from collections import deque
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from onnxstep.execution.machine import Machine
from onnxstep.execution.precision import Policy
from onnxstep.execution.precision.overrides import fitted
from onnxstep.execution.run import Run
from onnxstep.execution.scenario import Scenario
from onnxstep.model.graph import Graph, Model
from onnxstep.model.program import CALL, ENCODER, MAIN, TOKEN, Driver, Program, parts_of
from onnxstep.programs.building import script_of
from onnxstep.programs.generation import Choice, Generation
from onnxstep.programs.progress import call_of_number, forcing
from onnxstep.tensors.values import Tensor, Value

ENCODING = -1  # in place of a call's number, for the encoder's one run

# Runs a model in the executor's place: takes it and its inputs, and returns its outputs.
Runner = Callable[[Model, dict[str, Value]], Mapping[str, Value]]


class Made(NamedTuple):
    """One call, once it is over."""

    number: int
    part: str
    inputs: dict[str, Value]
    values: dict[str, Value]  # its outputs, and the watched tensors by their names in their graphs
    path: frozenset[Graph]  # the inner graphs that it entered
    choice: Choice | None


def walk_calls(
    machine: Machine,
    *,
    advance: Callable[[], object] | None = None,
    watched: Container[str] = (),
    tokens: Sequence[Tensor] | None = None,
    runner: Runner | None = None,
    begun: Callable[[int, Mapping[str, Value]], None] = lambda number, inputs: None,
) -> Iterator[Made]:
    """Yield each call. It goes on from `tokens`, which need only be there when it has run."""
    program, advance = machine.plan.model, advance or machine.advance
    program.check_unchanged()
    while not machine.finished:
        if not machine.frame.call.is_model:
            advance()
        frame, call = machine.frame, machine.frame.call
        number = ENCODING if call.iteration is None else call.iteration
        inputs = _fed(call.graph, machine.made)
        begun(number, inputs)
        if runner:
            frame.values.update(runner(parts_of(program)[call.name], inputs))
            frame.position = len(frame.steps)
        values, path = _finish(machine, advance, watched)
        if tokens is not None and number != ENCODING:
            machine.add_edit(forcing(program, number, tokens[number]))
        advance()
        yield Made(number, call.name, inputs, values, path, _choice(machine, number))


def outputs_by(runner: Runner, model: Model, scenario: Scenario) -> dict[str, Value]:
    """Return the outputs of a model, or of a program, when a runner makes each call."""
    if not isinstance(model, Program):
        return dict(runner(model, dict(scenario.inputs)))
    machine = Machine(model, scenario)
    deque(walk_calls(machine, runner=runner), maxlen=0)
    return machine.outputs()


def _finish(
    machine: Machine, advance: Callable[[], object], watched: Container[str]
) -> tuple[dict[str, Value], frozenset[Graph]]:
    values, path = dict[str, Value](), set()
    while machine.frame.call.depth > 1 or machine.frame.position < len(machine.frame.steps):
        advance()
        if machine.entered:
            path.add(machine.call.graph)
        elif watched:
            made = zip(machine.step.node.outputs, machine.made, strict=True)
            values.update(each for each in made if each[0] in watched)
    frame = machine.frame
    return values | {name: frame.values[name] for name in frame.call.graph.outputs}, frozenset(path)


def _choice(machine: Machine, number: int) -> Choice | None:
    if number == ENCODING or not isinstance(script_of(machine.plan.model), Generation):
        return None
    if machine.entered:
        choice: Choice = machine.call.earlier.last
        return choice
    return Choice(*(each[:, -1] for each in machine.made))


def _fed(graph: Graph, values: Sequence[Value]) -> dict[str, Value]:
    named = zip(graph.inputs, values, strict=True)
    return {n: x for n, x in named if n not in graph.weights or x is not graph.weights[n].load()}


def part_at(program: Program, number: int) -> str:
    driver = program.graph.by_name[CALL]
    assert isinstance(driver, Driver)
    return ENCODER if number == ENCODING else driver.part_at(number)


def call_prefix(number: int) -> str:
    return f"{ENCODER}/" if number == ENCODING else f"{CALL}[{number}]/"


def call_scenario(run: Run, number: int) -> Scenario:
    """Return what makes a model, alone, compute what it did in a call that a run has begun."""
    program, scenario = run.model, run.scenario
    assert isinstance(program, Program)
    name = part_at(program, number)
    graph = program.parts[name].graph
    call = call_of_number(run, number)
    assert call is not None
    inputs = _fed(graph, run.made(run.history.first_from(call.order)))
    return replace(scenario_in(program, scenario, number), inputs=inputs)


def scenario_in(program: Program, scenario: Scenario, number: int) -> Scenario:
    """Return the edits and the precision that hold in a call, but not for its inputs."""
    name = part_at(program, number)
    graph, edits = program.parts[name].graph, []
    for edit in scenario.edits:
        if edit.prefix.startswith(own := call_prefix(number)):
            edit = replace(edit, prefix=edit.prefix.removeprefix(own))
            edits += [edit] * bool(edit.prefix or edit.name not in (*graph.required_inputs, TOKEN))
        elif (prefix := _within(program, name, edit.prefix)) is not None:
            edits += [replace(edit, prefix=prefix)] * bool(prefix or edit.name in graph.weights)
    policy = scenario.precision and policy_for(program, name, scenario.precision)
    return replace(scenario, edits=tuple(edits), precision=policy)


def policy_for(program: Model, part: str, policy: Policy) -> Policy:
    """Return a program's policy as it holds for one of its models."""
    if not isinstance(program, Program):
        return policy
    overrides = [
        each._replace(target=target)
        for each in policy.overrides
        if (target := _within(program, part, each.target) if each.kind == "node" else each.target)
    ]
    return fitted(Policy(policy.name, tuple(overrides)), program.parts[part])[0]


def _within(program: Program, part: str, site: str) -> str | None:
    """Return an address that has no call's number as one model has it, if it is that model's."""
    owner = next((name for name in program.parts if site.startswith(f"{name}/")), MAIN)
    if owner != part or site.startswith(f"{CALL}["):
        return None
    return site if part == MAIN else site.removeprefix(f"{part}/")
