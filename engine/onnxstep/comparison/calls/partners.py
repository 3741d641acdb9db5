"""The other side of a run of many calls: its own program, and its source for any one call."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from onnxstep.comparison.alignment.mapping import read_mapping
from onnxstep.comparison.calls.uncached import Uncached
from onnxstep.comparison.dispatch import UNCACHED, Other, check_name, is_precision
from onnxstep.comparison.files import is_dump
from onnxstep.comparison.models.inputs import fit_input, pair_inputs
from onnxstep.comparison.models.source import SecondModel
from onnxstep.comparison.options import Options
from onnxstep.comparison.reruns import RunSource
from onnxstep.comparison.source import Source
from onnxstep.debug.session import Session, SessionHandle
from onnxstep.errors import Error, InputError
from onnxstep.execution.precision import as_policy
from onnxstep.execution.scenario import Scenario
from onnxstep.inputs.resolve import resolve_inputs
from onnxstep.model.graph import Model
from onnxstep.model.loader import ModelSource, load
from onnxstep.model.program import ENCODER, MAIN, WITH_PAST, Program
from onnxstep.programs.building import calls_of, program_of, script_of
from onnxstep.programs.generation import Generation
from onnxstep.programs.progress import generation_for
from onnxstep.programs.state import Pairs, can_feed
from onnxstep.programs.walking import Runner, part_at, scenario_in
from onnxstep.runtimes.peer import Peer
from onnxstep.runtimes.runtime import Runtime
from onnxstep.runtimes.settings import Settings
from onnxstep.tensors.memory import free_memory
from onnxstep.tensors.metrics import gap
from onnxstep.tensors.values import Value


class Partner:
    """Our own program, run by our executor in another precision or with other edits."""

    runner: Runner | None = None
    peer: Peer | None = None
    shares_state = True  # so that it can make any call from our state

    def __init__(self, program: Model, scenario: Scenario, label: str) -> None:
        assert isinstance(program, Program)
        self.program, self.scenario, self.label = program, scenario, label
        self.notes: list[str] = []
        self._held: list[Runtime | Peer] = []

    def their_name(self, part: str, output: str) -> str | None:
        """Return what it calls an output of one of our models."""
        return output

    def inputs_for(self, ours: Mapping[str, Value], own: Mapping[str, Value]) -> dict[str, Value]:
        """Return what it is fed in a call that starts from our state, if it can take that."""
        return dict(ours)

    def kept_of(self, inputs: Mapping[str, Value]) -> dict[str, Value]:
        """Return those of its inputs in a call that `inputs_for` will need."""
        return {}

    def other(
        self, number: int, ours: Mapping[str, Value], own: Mapping[str, Value]
    ) -> Other | None:
        """Return what one call is compared against, or None if the two calls are too unlike."""
        scenario = replace(scenario_in(self.program, self.scenario, number), inputs=ours)
        return RunSource(self.program.parts[part_at(self.program, number)], scenario, self.label)

    def deploy(self, settings: Settings, seconds: float | None, lent: Peer | None) -> None:
        """Have a runtime make its calls, which keeps its sessions from one to the next."""
        self.peer = lent or Peer(settings.runtime, self.program, free_memory() // 2)
        runtime = Runtime(settings, seconds, self.peer)
        self.runner = runtime.outputs
        self._held += [runtime] if lent else [runtime, self.peer]

    def close(self) -> None:
        for each in self._held:
            each.close()


class RuntimePartner(Partner):
    def __init__(self, program: Model, scenario: Scenario, name: str, label: str) -> None:
        super().__init__(program, scenario, label)
        self._name = name

    def other(self, number: int, ours: Mapping[str, Value], own: Mapping[str, Value]) -> Other:
        return self._name


class ModelPartner(Partner):
    """A second model, which may keep its state under other names, in another form or not at all."""

    def __init__(self, ours: Program, theirs: Model, scenario: Scenario, label: str) -> None:
        super().__init__(theirs, scenario, label)
        self._ours, self.mapping = ours, dict[str, str | None]()
        self._mine, self._its = state_of(ours), state_of(self.program)
        self._states = _paired_state(ours, self.program)  # its input for each of ours
        self.shares_state = len(self._states) == len(self._mine[MAIN]) == len(self._its[MAIN])

    def their_name(self, part: str, output: str) -> str | None:
        theirs = part if part in self.program.parts else MAIN
        for name, made in self._mine.get(part, {}).items():
            if made == output:
                return self._its.get(theirs, {}).get(self._states.get(name, ""))
        return self.mapping.get(output, output)

    def inputs_for(self, ours: Mapping[str, Value], own: Mapping[str, Value]) -> dict[str, Value]:
        return {**{b: ours[a] for a, b in self._states.items() if a in ours}, **own}

    def kept_of(self, inputs: Mapping[str, Value]) -> dict[str, Value]:
        shared = self._states.values() if self.shares_state else ()
        return {name: value for name, value in inputs.items() if name not in shared}

    def other(
        self, number: int, ours: Mapping[str, Value], own: Mapping[str, Value]
    ) -> Other | None:
        model = self.program.parts[part_at(self.program, number)]
        mine, its = script_of(self._ours), script_of(self.program)
        if isinstance(mine, Generation) and isinstance(its, Generation) and number >= 0:
            part = part_at(self._ours, number)
            ids = its.decoders[part_at(self.program, number)].ids
            new, given = ours[mine.decoders[part].ids].shape[-1], own[ids].shape[-1]
            if number and mine.has_cache and not its.has_cache and not its.first.length:
                outputs = {x: self.their_name(part, x) for x in self._mine[part].values()}
                outputs[mine.logits_of(part)] = its.logits_of(MAIN)
                scenario = replace(self.scenario, inputs=own)
                return Uncached(model, scenario, ids, outputs, self.label)
            if new != given:
                return None
        graph = model.graph
        pairs = {a: b for a, b in self._states.items() if a in ours and b in graph.inputs}
        mapping: dict[str, str | None] = {a: b for a, b in pairs.items() if a != b and b not in own}
        mapping |= {a: b for a, b in self.mapping.items() if a in ours or self._defines(number, a)}
        apart = {name: x for name, x in own.items() if not _is_alike(ours.get(name), x)}
        apart = {name: x for name, x in apart.items() if name not in mapping.values()}
        source = SecondModel(model, mapping, apart)
        source.label = self.label
        return source

    def _defines(self, number: int, name: str) -> bool:
        return self._ours.parts[part_at(self._ours, number)].graph.defines(name)


def _is_alike(ours: Value, theirs: Value) -> bool:
    return ours is not None and getattr(ours, "shape", None) == getattr(theirs, "shape", None)


def state_of(program: Program) -> Mapping[str, Pairs]:
    script = script_of(program)
    assert script is not None
    return script.pairs if isinstance(script, Generation) else {MAIN: script.pairs}


def _paired_state(ours: Program, theirs: Program) -> Pairs:
    """Pair the carried inputs by name, or else in order, as far as their declared sizes agree."""
    a, b = (each.parts.get(WITH_PAST, each.parts[MAIN]).graph for each in (ours, theirs))
    mine = [name for name in a.inputs if name in state_of(ours)[MAIN]]
    its = [name for name in b.inputs if name in state_of(theirs)[MAIN]]
    in_order = len(mine) == len(its) and set(mine).isdisjoint(its)
    pairs = zip(mine, its, strict=True) if in_order else ((n, n) for n in mine if n in its)
    return {x: y for x, y in pairs if can_feed(a.type_of(x), b.type_of(y))}


def partner_for(
    program: Program, scenario: Scenario, against: Other, options: Options, peer: Peer | None
) -> Partner:
    partner = _partner(program, scenario, against, options)
    if settings := options.runtime_settings(against) or options.deployment:
        partner.deploy(settings, options.timeout, peer)
    return partner


def _partner(program: Program, scenario: Scenario, against: Other, options: Options) -> Partner:
    plain = replace(scenario, edits=(), precision=None)
    if settings := options.runtime_settings(against):
        return RuntimePartner(program, plain, str(against), settings.label)
    if is_precision(against):
        policy = as_policy(str(against))
        return Partner(program, replace(scenario, precision=policy), f"the model in {policy}")
    if isinstance(against, str) and against == UNCACHED:
        return _uncached(program, replace(plain, precision=scenario.precision))
    if isinstance(against, Session):
        run = SessionHandle(against).run
        against = RunSource(run.model, run.scenario, "the other session")
    if isinstance(against, RunSource):
        return _other_run(program, scenario, against)
    check_name(against)
    if isinstance(against, Source | Mapping) or is_dump(against):
        raise Error(
            "Many calls can be compared with a runtime, a precision, a second model or 'uncached', "
            "but not with saved activations. Compare those on one call's inputs."
        )
    return _second_model(program, plain, load(against), options)


def _other_run(program: Program, scenario: Scenario, other: RunSource) -> Partner:
    ours, theirs = scenario.inputs, other.scenario.inputs
    if ours.keys() != theirs.keys() or any(gap(x, theirs[name]).noise for name, x in ours.items()):
        raise Error("Many calls are compared on the same inputs. Give both sides the same ones.")
    if other.model is program:
        return Partner(program, other.scenario, other.label)
    if not isinstance(other.model, Program):
        raise Error("The other session makes one call. Give it the same options for many calls.")
    if other.scenario.edits or other.scenario.precision:
        raise Error("Start the other session from this one's model, as Session(first.model, ...).")
    return ModelPartner(program, other.model, other.scenario, other.label)


def _uncached(program: Program, scenario: Scenario) -> Partner:
    script = generation_for(program, "--against uncached")
    if not script.has_cache:
        raise Error(f"{program.name} has no cache, so it is given the whole text already.")
    calls = replace(script.calls, with_past=None, encoder=program.parts.get(ENCODER), uncached=True)
    calls = replace(calls, carry=[f"{out}={name}" for name, out in script.own_pairs.items()])
    theirs = program_of(program.parts[MAIN], calls, program)
    partner = ModelPartner(program, theirs, _fed(program, theirs, scenario), "the uncached run")
    partner.shares_state = False
    return partner


def _second_model(program: Program, scenario: Scenario, model: Model, options: Options) -> Partner:
    label = f"'{model.name}'" if model.path and model.name != program.name else "the second model"
    mapping, notes = read_mapping(options.mapping), list[str]()
    theirs = model if isinstance(model, Program) else _same_calls(program, model, mapping, notes)
    partner = ModelPartner(program, theirs, _fed(program, theirs, scenario), label)
    partner.mapping |= mapping
    partner.notes += notes
    return partner


def _same_calls(
    ours: Program, model: Model, mapping: Mapping[str, str | None], notes: list[str]
) -> Model:
    """Return a second model's program, with its other files found by the names of ours."""
    calls, graph, main = calls_of(ours), model.graph, ours.parts[MAIN]
    files: dict[str, ModelSource | None] = {}
    for name in (WITH_PAST, ENCODER):
        files[name] = _sibling(main, ours.parts[name], model) if name in ours.parts else None
        notes += [f"The second model's --{name.replace('_', '-')} is '{files[name]}'."] * bool(
            files[name]
        )
    if ENCODER in ours.parts and not files[ENCODER]:
        files[ENCODER] = ours.parts[ENCODER]
    stream = calls.stream and (mapping.get(calls.stream) or calls.stream)
    if stream and stream not in graph.inputs:
        place = main.graph.required_inputs.index(calls.stream or "")
        stream = next(iter(graph.required_inputs[place:]), stream)
    known = {*graph.inputs, *graph.outputs}
    carry = [
        f"{pair[0]}={pair[1]}"
        for name, output in state_of(ours)[MAIN].items()
        for pair in [[mapping.get(each) or each for each in (output, name)]]
        if calls.carry and known.issuperset(pair)
    ]
    theirs = replace(
        calls, stream=stream, carry=carry, with_past=files[WITH_PAST], encoder=files[ENCODER]
    )
    try:
        return program_of(model, theirs, ours)
    except InputError as error:
        raise InputError(f"In the second model: {error}") from error


def _sibling(main: Model, part: Model, other: Model) -> Path | None:
    """Return the file that is to the second model as `part` is to the first, if there is one."""
    if not (main.path and part.path and other.path):
        return None
    own, theirs = main.path.stem, other.path.stem
    if theirs.startswith(own):  # decoder_model_int8.onnx goes with encoder_model_int8.onnx
        stems = [part.path.stem + theirs.removeprefix(own), part.path.stem]
    elif own.startswith(theirs):
        stems = [part.path.stem.removesuffix(own.removeprefix(theirs))]
    else:
        stems = [part.path.stem] * (other.path.absolute().parent != main.path.absolute().parent)
    paths = (other.path.with_name(stem + part.path.suffix) for stem in stems)
    return next((path for path in paths if path.is_file()), None)


def _fed(ours: Program, theirs: Model, scenario: Scenario) -> Scenario:
    """Give our inputs to another program, which may name and type them otherwise."""
    assert isinstance(theirs, Program)
    graph, notes = theirs.graph, list[str]()
    names = pair_inputs(ours.graph, graph, scenario.inputs, {}, "the second model")
    mine, its = script_of(ours), script_of(theirs)
    if isinstance(mine, Generation) and isinstance(its, Generation):
        own = {its.ids: mine.ids, its.mask: mine.mask}
        names |= {b: a for b, a in own.items() if a in scenario.inputs}
    names |= {
        b: a
        for a, b in _paired_state(ours, theirs).items()
        if a in scenario.inputs and b in graph.inputs
    }
    values = {
        name: fit_input(scenario.inputs[own], graph.type_of(name), f"Their input '{name}'", notes)
        for name, own in names.items()
    }
    return replace(scenario, inputs=resolve_inputs(theirs, values).values)
