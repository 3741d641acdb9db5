"""What a program's calls have given, read from a run."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from onnxstep.errors import Error
from onnxstep.execution.address import DONE, Call, Order
from onnxstep.execution.failures import NodeError
from onnxstep.execution.run import Run
from onnxstep.execution.scenario import Edit, Scenario
from onnxstep.model.graph import Model
from onnxstep.model.program import CALL, TOKEN, body_prefix
from onnxstep.programs.building import script_of
from onnxstep.programs.calling import in_order
from onnxstep.programs.generation import Choice, Generation
from onnxstep.programs.stream import Stream
from onnxstep.tensors.values import Tensor, Value


def script_for(model: Model, what: str) -> Generation | Stream:
    if (script := script_of(model)) is None:
        raise Error(f"{what} is for a run of many calls. Give --generate, --stream or --calls.")
    return script


def generation_for(model: Model, what: str) -> Generation:
    if not isinstance(script := script_of(model), Generation):
        raise Error(f"{what} is for a generation. Give --generate N.")
    return script


def call_order(model: Model, number: int) -> Order:
    """Return when a call begins."""
    return (len(model.graph.steps) - 1, number)


def call_of_number(run: Run, number: int) -> Call | None:
    """A negative number stands for the encoder's run."""
    tick = run.history.find((0, 0) if number < 0 else call_order(run.model, number))
    return None if tick is None else run.history.calls[tick]


def call_end(run: Run, number: int) -> int:
    """Return the position after a call's last node, or as far as the run has got towards it."""
    return run.history.first_from(call_order(run.model, number + 1))


def calls_begun(run: Run) -> int:
    last = run.call_at(run.history.first_from((len(run.model.graph.steps) - 1, DONE)))
    return 0 if last.number is None else last.number + 1


def results_so_far(run: Run) -> list[Any]:
    """Return what each call that has run to its last node gave: a Choice, or its outputs."""
    script, history = script_for(run.model, "This"), run.history
    last = run.call_at(len(history))
    if last.is_model and last.iteration is not None and not run.upcoming(len(history)):
        with suppress(NodeError):  # the next step will say so
            run.extend()
    if not run.is_end(len(history)):
        calls = run.call_at(len(history)).outwards()
        return in_order(next((call.earlier for call in calls if call.is_model), None))
    made = {name: run.value(run.root, name) for name in script.outputs}
    if isinstance(script, Generation):
        return list(map(Choice, made[script.tokens].T, made["logits"].swapaxes(0, 1)))
    return [{name: made[name][n] for name in script.results} for n in range(calls_begun(run))]


def choice_in(run: Run, number: int) -> Choice | None:
    """Return what a call chooses, running ahead to its end if need be."""
    with suppress(NodeError):
        run.extend_to(call_order(run.model, number + 1))
    if following := call_of_number(run, number + 1):
        choice: Choice = following.earlier.last
        return choice
    return next(iter(results_so_far(run)[number:]), None)


def forcing(model: Model, number: int, tokens: Tensor, text: str = "") -> Edit:
    """Return the edit that makes a call choose some tokens. A row that is given −1 stays free."""
    prefix = body_prefix(model.graph.by_name[CALL], "", number)
    value = np.array(tokens, np.int64)
    value.setflags(write=False)
    return Edit(prefix, TOKEN, value, None, call_order(model, number + 1), text)


def with_tokens_kept(model: Model, scenario: Scenario, outputs: Mapping[str, Value]) -> Scenario:
    """Return a scenario in which any version of a generation goes on from these outputs' tokens."""
    if not isinstance(script := script_of(model), Generation):
        return scenario
    forced = (forcing(model, *each) for each in enumerate(outputs[script.tokens].T))
    return replace(scenario, edits=(*scenario.edits, *forced))


def generated(script: Generation, tokens: Tensor) -> dict[str, Any]:
    """Return a batch of new tokens as plain data, with their text if there is a tokenizer."""
    vocabulary = script.vocabulary
    rows = vocabulary.rows(tokens)
    texts = [vocabulary.text(row, continues=not script.source.is_apart) for row in rows]
    return {"tokens": rows, "text": None if None in texts else texts}
