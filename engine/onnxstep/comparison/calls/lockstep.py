"""Runs both sides through all their calls. Each keeps its own state, and both get our tokens."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from onnxstep.comparison.call_results import CallResult
from onnxstep.comparison.calls import choices
from onnxstep.comparison.calls.layers import layer_ends
from onnxstep.comparison.calls.partners import Partner, state_of
from onnxstep.comparison.tolerance import Grade, Tolerance
from onnxstep.errors import Error
from onnxstep.execution.failures import NodeError
from onnxstep.execution.machine import Machine
from onnxstep.execution.run import Run
from onnxstep.experiments.scores import output_db
from onnxstep.experiments.sides import Side
from onnxstep.model.program import ENCODER, MAIN, Program
from onnxstep.programs.carried import growth_axis
from onnxstep.programs.generation import Generation
from onnxstep.programs.progress import script_for
from onnxstep.programs.walking import ENCODING, Made, walk_calls
from onnxstep.progress import Progress
from onnxstep.runtimes.runtime import FailedRunError
from onnxstep.tensors import dtypes
from onnxstep.tensors.values import Tensor, Value

Results = Mapping[str, Value]  # of a call: the logits that it chose by, or a stream's outputs


@dataclass
class Lockstep:
    program: Program
    partner: Partner
    tolerance: Tolerance
    ours: list[Results] = field(default_factory=list)
    theirs: list[Results] = field(default_factory=list)  # fewer, if it failed
    tokens: list[Tensor] = field(default_factory=list)  # ours, for each call
    their_inputs: dict[int, Mapping[str, Value]] = field(default_factory=dict)
    their_outputs: dict[str, Value] = field(default_factory=dict)  # of the program, by our names
    new_paths: list[int] = field(default_factory=list)  # the first call to take each way
    apart: list[int] = field(default_factory=list)  # where results or state are beyond tolerance
    tensors: dict[str, dict[int, float]] = field(default_factory=dict)  # SQNRs by call
    labels: dict[str, str] = field(default_factory=dict)  # of those tensors
    failure: tuple[int, Error] | None = None  # of the other side, with its call

    def run(self, run: Run, progress: Progress) -> None:
        self.script = script_for(self.program, "This")
        self._state = state_of(self.program)
        for name, part in self.program.parts.items():
            self.labels |= {} if name == ENCODER else layer_ends(part, self._state[name].values())
        partner, paths = self.partner, set()
        machine = Machine(partner.program, partner.scenario)
        tokens = self.tokens if isinstance(self.script, Generation) else None
        others = walk_calls(
            machine, watched=self.labels, tokens=tokens, runner=partner.runner, begun=self._begin
        )
        for ours in walk_calls(run.machine, advance=run.extend, watched=self.labels):
            progress("Running both sides", max(ours.number, 0), None)
            if ours.number != ENCODING:
                self.ours.append(self.results(ours, ours.values))
                self.tokens += [ours.choice.tokens] if ours.choice else []
            if (theirs := self._next(others, ours.number)) is not None:
                self._note(ours, theirs)
            path = (ours.part, ours.path, theirs and (theirs.part, theirs.path))
            self.new_paths += [ours.number] * (path not in paths and theirs is not None)
            paths.add(path)
        if not self.failure:
            self._take_outputs(machine)

    def shared_outputs(self, ours: Side) -> tuple[dict[str, Value], dict[str, Value]]:
        """Return each side's outputs of the program, of those that both have."""
        own = {name: x for name, x in ours.outputs().items() if name in self.their_outputs}
        return own, {name: self.their_outputs[name] for name in own}

    def agree(self, ours: Results, theirs: Results) -> bool:
        return all(
            self.tolerance.allows(value, theirs.get(name), None, Grade())
            for name, value in ours.items()
        )

    @cached_property
    def rows(self) -> list[CallResult]:
        return [self.row(number, theirs) for number, theirs in enumerate(self.theirs)]

    def row(self, number: int, theirs: Results) -> CallResult:
        """Return how some results of a call stand to ours."""
        ours, name = self.ours[number], self.decider
        row = choices.errors_of(number, ours, theirs)
        if name is None:
            return row
        convert, label = self._reading
        a, b = convert(ours[name]), convert(theirs[name])
        live = self._live[number] if self.tokens else slice(None)
        return choices.with_choices(row, a[live], b[live], label)

    @cached_property
    def _reading(self) -> tuple[Callable[[Tensor], Tensor], Callable[[Tensor], str]]:
        if isinstance(script := self.script, Generation):
            return np.asarray, lambda logits: script.vocabulary.label(int(logits.argmax()))
        return choices.as_logits(self.decider or "", self.ours)

    @cached_property
    def _live(self) -> Tensor:
        """For each call, the texts of the batch that haven't ended before it."""
        assert isinstance(self.script, Generation)
        ended = np.isin(self.tokens, self.script.config.ends)
        return np.vstack([np.ones_like(ended[:1]), ended.cumsum(axis=0) == 0])

    @cached_property
    def decider(self) -> str | None:
        """The result that a call's decision is read from."""
        if isinstance(self.script, Generation):
            return "logits"
        return choices.deciding_output(self.ours, self.theirs)

    def renamed(self, part: str, values: Mapping[str, Value]) -> dict[str, Value]:
        """Return what the other side made in a call under our names, as far as it has them."""
        outputs = self.program.parts[part].graph.outputs
        names = {name: self.partner.their_name(part, name) for name in outputs}
        inner = {name: x for name, x in values.items() if name not in outputs}
        return inner | {name: values[its] for name, its in names.items() if its and its in values}

    def _next(self, others: Iterator[Made], number: int) -> Made | None:
        """Return their next call. An encoder that only one side has apart is passed over."""
        if self.failure or (number == ENCODING and ENCODER not in self.partner.program.parts):
            return None
        try:
            return next((made for made in others if made.number == number), None)
        except (NodeError, FailedRunError) as error:
            self.failure = number, error
            return None

    def _begin(self, number: int, inputs: Mapping[str, Value]) -> None:
        self.their_inputs[number] = self.partner.kept_of(inputs)

    def results(self, made: Made, values: Mapping[str, Value]) -> Results:
        if isinstance(self.script, Generation):
            return {"logits": made.choice.logits} if made.choice else {}
        return {name: values[name] for name in self.script.results if name in values}

    def _note(self, ours: Made, theirs: Made) -> None:
        number, values = ours.number, self.renamed(ours.part, theirs.values)
        handed_on = {name: ours.values[name] for name in self._state[ours.part].values()}
        shared = {
            name: value
            for name, value in handed_on.items()
            if name in values and np.shape(values[name]) == np.shape(value)
        }
        if number == ENCODING:
            return
        self.theirs.append(self.results(theirs, values))
        if not self.agree(self.ours[-1], self.theirs[-1]) or not self.agree(shared, values):
            self.apart.append(number)
        pasts = {output: ours.inputs.get(name) for name, output in self._state[ours.part].items()}
        for name in self.labels.keys() & ours.values.keys() & values.keys():
            db = _layer_db(ours.values[name], values[name], pasts.get(name))
            if db is not None:
                self.tensors.setdefault(name, {})[number] = db

    def _take_outputs(self, machine: Machine) -> None:
        if len(self.theirs) < len(self.ours) or not machine.finished:
            return
        if isinstance(self.script, Generation):
            logits = machine.outputs()["logits"]
            self.their_outputs = {self.script.tokens: np.stack(self.tokens, 1), "logits": logits}
        else:
            self.their_outputs = self.renamed(MAIN, machine.outputs())


def _layer_db(ours: Value, theirs: Value, past: Value) -> float | None:
    """Of a cache, only what this call added counts. Of a whole text, only its end."""
    if not all(isinstance(x, np.ndarray) and dtypes.is_float(x.dtype) for x in (ours, theirs)):
        return None
    if (axis := growth_axis(ours, theirs)) is not None and ours.shape[axis] == 1:
        theirs = theirs.take([-1], axis)
    if ours.shape != theirs.shape or not ours.size:
        return None
    if (axis := growth_axis(past, ours)) is not None:
        ours, theirs = (np.split(x, [past.shape[axis]], axis)[1] for x in (ours, theirs))
    return output_db(ours, theirs, None)
