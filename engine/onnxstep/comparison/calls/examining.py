"""Compares single calls node by node, with both sides starting from our state."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from onnxstep.comparison.calls.lockstep import Lockstep
from onnxstep.comparison.calls.partners import state_of
from onnxstep.comparison.diagnosis import Diagnosis
from onnxstep.comparison.dispatch import is_model
from onnxstep.comparison.options import Options
from onnxstep.comparison.results import Comparison, Culprit
from onnxstep.comparison.scenarios import compare_scenario
from onnxstep.errors import Error
from onnxstep.execution.run import Run
from onnxstep.experiments.cutting import with_outputs
from onnxstep.model.graph import Model
from onnxstep.model.program import CALL, ENCODER
from onnxstep.programs.generation import Generation
from onnxstep.programs.progress import call_of_number
from onnxstep.programs.walking import ENCODING, call_scenario, part_at
from onnxstep.progress import Progress, Within, no_progress
from onnxstep.tensors.metrics import Metrics
from onnxstep.tensors.values import Tensor, Value
from onnxstep.wording import counted

_ADDRESS = re.compile(rf"(?:{CALL}\[(\d{{1,9}})\]|{ENCODER})/(.+)", re.S)


class Examiner:
    """It is also the evidence of the whole comparison, where a name may begin with its call."""

    def __init__(
        self, run: Run, both: Lockstep, options: Options, budget: int, progress: Progress
    ) -> None:
        self._run, self._both, self._options, self._budget = run, both, options, budget
        self.progress = progress
        self.calls: dict[int, Comparison] = {}
        self.shown = 0  # the call that a plain name is about
        self.origins: dict[Culprit, tuple[int, Culprit]] = {}  # of the reported culprits

    def examine(
        self, number: int, *, reweigh: bool = False, rtol: float | None = None
    ) -> Comparison | None:
        """Return None if the two sides' calls are too unlike to be laid together."""
        if number in self.calls and rtol is None:
            return self.calls[number]
        both, scenario = self._both, call_scenario(self._run, number)
        own = both.their_inputs.get(number)
        if own is None or (other := both.partner.other(number, scenario.inputs, own)) is None:
            return None
        known = (x.nodes[-1] for each in self.calls.values() for x in each.culprits if x.nodes)
        where = "the encoder" if number == ENCODING else f"call {number}"
        options = self._options_for(number, model := self._model(number), rtol)
        if options.on and not is_model(other):  # its calls are judged by their outputs alone
            options = replace(options, on=None, provider=None, runtime_options=None)
        found = compare_scenario(
            model,
            scenario,
            other,
            options,
            self._budget,
            Within(self.progress, where),
            both.partner.peer,
            () if reweigh else set(known),
        )
        if earlier := self.calls.get(number):
            earlier.close()
        self.calls[number] = found
        return found

    def diagnosis(self, number: int) -> Diagnosis:
        found = self.calls[number]._evidence
        assert isinstance(found, Diagnosis)
        return found

    def _model(self, number: int) -> Model:
        """State that the other side doesn't keep as we do is no output that it owes."""
        both = self._both
        part = part_at(both.program, number)
        model = both.program.parts[part]
        if number == ENCODING:
            return model
        script = both.script
        results = [script.logits_of(part)] if isinstance(script, Generation) else script.results
        shared = [
            x for x in state_of(both.program)[part].values() if both.partner.their_name(part, x)
        ]
        owed = [name for name in model.graph.outputs if name in results or name in shared]
        return model if len(owed) == len(model.graph.outputs) else with_outputs(model, owed, {})

    def _options_for(self, number: int, model: Model, rtol: float | None) -> Options:
        """Rank by what the call decides by."""
        both, options = self._both, self._options
        mask = options.mask if options.mask in (*model.graph.inputs, "none") else None
        options = replace(options, mask=mask, mapping=None, metric=None, target=None, focus=None)
        options = options if rtol is None else replace(options, rtol=rtol)
        if number == ENCODING:
            return options
        if not isinstance(both.script, Generation):
            return replace(options, focus=tuple(both.script.results))
        name, call = (
            both.script.logits_of(part_at(both.program, number)),
            call_of_number(self._run, number),
        )
        assert call is not None
        places = _places(self._run.value(call, name), both.ours[number]["logits"])
        return replace(options, metric="kl", focus=tuple(name + each for each in places))

    def ours(self, name: str) -> Value:
        if self._is_of_program(name):
            return self._run.value(self._run.root, name)
        found, name = self._holder(name)
        return found.ours(name)

    def theirs(self, name: str) -> Value:
        if self._is_of_program(name) and name in self._both.their_outputs:
            return self._both.their_outputs[name]
        found, name = self._holder(name)
        return found.theirs(name)

    def local(self, name: str) -> Value:
        found, name = self._holder(name)
        return found.local(name)

    def metrics(self, name: str, local: bool) -> Metrics:
        found, name = self._holder(name)
        return found.metrics(name, local=local)

    def mask(self, name: str) -> Tensor | None:
        found, name = self._holder(name)
        return found._evidence.mask(name)

    def reproduce(self, culprit: Culprit | None, folder: Path) -> str:
        if culprit not in self.origins:
            raise Error("No node is to blame, so there is nothing to reproduce.")
        number, own = self.origins[culprit]
        return self.calls[number].save_reproducer(folder, own)

    def close(self) -> None:
        for each in self.calls.values():
            each.close()
        self._both.partner.close()

    def _is_of_program(self, name: str) -> bool:
        graph = self._both.program.graph
        return name in graph.outputs or name in graph.required_inputs

    def _holder(self, text: str) -> tuple[Comparison, str]:
        number, name, count = self.shown, text, len(self._both.ours)
        if match := _ADDRESS.fullmatch(text):
            number, name = ENCODING if match[1] is None else int(match[1]), match[2]
        if number >= count or (number == ENCODING and ENCODER not in self._both.program.parts):
            raise Error(f"There is no '{text}': the run has {counted(count, 'call')}.")
        self.progress = no_progress
        if (found := self.examine(number)) is None:
            raise Error(f"The two sides' tensors can't be laid together in call {number}.")
        return found, name


def _places(logits: Tensor, used: Tensor) -> Iterable[str]:
    """Return the indices at which a call's logits hold those that it chose by."""
    rows = logits.reshape(len(used), -1, logits.shape[-1])
    matches = (rows == used[:, None]).all(axis=2)
    lasts = -1 - matches[:, ::-1].argmax(axis=1)
    if logits.ndim < 3:
        return [f"[{lasts[0]}]" if rows.shape[1] > 1 else ""]
    if len(np.unique(lasts)) == 1:
        return [f"[:, {lasts[0]}]"]
    return [f"[{row}, {last}]" for row, last in enumerate(lasts)]
