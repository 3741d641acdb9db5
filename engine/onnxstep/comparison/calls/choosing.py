"""Decides which calls are compared node by node."""

from contextlib import nullcontext, suppress
from dataclasses import replace

from onnxstep.comparison.calls.examining import Examiner
from onnxstep.comparison.calls.lockstep import Lockstep
from onnxstep.errors import Error
from onnxstep.execution.machine import execute
from onnxstep.execution.run import Run
from onnxstep.experiments.scores import output_db
from onnxstep.programs.calling import as_declared
from onnxstep.programs.progress import call_of_number
from onnxstep.programs.walking import call_scenario, part_at, scenario_in

MOST_PATHS, MOST_SUSPICIOUS = 8, 3
WORSE_DB = 12  # than in every call that was examined, for a call to be suspected of another fault


def decisive_call(both: Lockstep) -> int:
    """Return the call at which the sides part, or else are furthest apart."""
    if both.failure and not any(each.parts for each in both.rows):
        return max(both.failure[0], 0)
    worst = min(both.rows, key=lambda each: each.severity).call
    usual = worst if both.apart else min(1, len(both.rows) - 1)
    return next((each.call for each in both.rows if each.parts), usual)


def examine_calls(run: Run, both: Lockstep, examiner: Examiner, decisive: int) -> None:
    """Look into the decisive call, the first that differs, and the first to take each way.

    Where they can't start from our state, a call shows its own faults only until the states part.
    """
    failed = [both.failure[0]] if both.failure else []
    numbers = [decisive, *both.new_paths[:MOST_PATHS], *both.apart[:1], *failed]
    numbers += [1] * (len(both.theirs) > 1)  # the first with a state that isn't empty
    if not both.partner.shares_state and both.apart:
        numbers = [number for number in numbers if number <= both.apart[0]]
    for number in dict.fromkeys(numbers):
        # What the calls before a failure show is still worth a report.
        with suppress(Error) if number in failed and both.theirs else nullcontext():
            examiner.examine(number, reweigh=number in (decisive, 0))
    if both.partner.shares_state:
        for number in _suspicious(run, both, examiner)[:MOST_SUSPICIOUS]:
            examiner.examine(number)


def _suspicious(run: Run, both: Lockstep, examiner: Examiner) -> list[int]:
    """Return the calls whose own error is beyond any that was examined, the first and the worst.

    That is measured from our state, so that what a call inherits doesn't count.
    """
    if len(both.apart) < 2:
        return []
    errors = {}
    for done, number in enumerate(both.apart):
        examiner.progress("Running their calls from our state", done, len(both.apart))
        with suppress(Error):
            errors[number] = _own_error(run, both, number)
    seen = min((db for number, db in errors.items() if number in examiner.calls), default=None)
    worse = [n for n, db in errors.items() if seen is None or db < seen - WORSE_DB]
    return list(dict.fromkeys([*worse[:1], *sorted(worse, key=errors.__getitem__)]))


def _own_error(run: Run, both: Lockstep, number: int) -> float:
    partner, part = both.partner, part_at(both.program, number)
    inputs = partner.inputs_for(call_scenario(run, number).inputs, both.their_inputs[number])
    model = partner.program.parts[part_at(partner.program, number)]
    inputs = {
        name: as_declared(value, model.graph.type_of(name))
        for name, value in inputs.items()
        if name in model.graph.inputs
    }
    scenario = replace(scenario_in(partner.program, partner.scenario, number), inputs=inputs)
    made = partner.runner(model, inputs) if partner.runner else execute(model, scenario)
    call, theirs = call_of_number(run, number), both.renamed(part, made)
    assert call is not None
    return min(output_db(run.value(call, name), x, None) for name, x in theirs.items())
