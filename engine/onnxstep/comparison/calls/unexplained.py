"""Where no node is wrong in any call, but the sides drift apart: does rounding come that far?"""

from dataclasses import replace

from onnxstep.comparison.calls.choices import errors_of
from onnxstep.comparison.calls.examining import Examiner
from onnxstep.comparison.calls.lockstep import Lockstep
from onnxstep.execution.failures import NodeError
from onnxstep.execution.machine import Machine
from onnxstep.execution.precision.policy import TYPES, Policy
from onnxstep.execution.scenario import Scenario
from onnxstep.programs.walking import ENCODING, walk_calls
from onnxstep.tensors import dtypes, metrics
from onnxstep.tensors.metrics import RUINED_DB

MARGIN_DB = 20  # by which their drift may pass that of our own other rounding


def is_rounding(both: Lockstep, scenario: Scenario, examiner: Examiner) -> bool:
    """A choice that differs is rounding only if it was a tie to the last digits of a float32."""
    for row in (each for each in both.rows if each.parts):
        ours, theirs = (
            {name: dtypes.widen(x) for name, x in side[row.call].items()}
            for side in (both.ours, both.theirs)
        )
        if not both.agree(ours, theirs):
            return False
    apart = [n for n in both.apart if not both.agree(both.ours[n], both.theirs[n])]
    if not apart or not both.tolerance.is_default:
        return not apart
    worst = min(both.rows[number].sqnr_db for number in apart)
    shown = [each.output_db for each in examiner.calls.values() if each.output_db is not None]
    if worst == RUINED_DB:
        return False
    if shown and worst >= min(shown) - MARGIN_DB:
        return True
    return worst >= _own_drift(both, scenario, _other_rounding(examiner)) - MARGIN_DB


def _other_rounding(examiner: Examiner) -> Policy:
    """Return the narrow type that either side computes in, or else one that rounds far less."""
    grades = (x for n in examiner.calls for x in examiner.diagnosis(n).errors.grades.values())
    coarsest = metrics.coarser(*{each.dtype for each in grades if each.dtype is not None})
    narrow = (name for name, dtype in TYPES.items() if dtype == coarsest and dtype.itemsize < 4)
    return Policy(next(narrow, "fp64"))


def _own_drift(both: Lockstep, scenario: Scenario, policy: Policy) -> float:
    is_own = scenario.precision == policy or any(
        x.dtype == TYPES[policy.name] for x in both.ours[0].values() if hasattr(x, "dtype")
    )
    machine = Machine(
        both.program, replace(scenario, precision=Policy("fp32") if is_own else policy)
    )
    try:
        return min(
            errors_of(x.number, both.ours[x.number], both.results(x, x.values)).sqnr_db
            for x in walk_calls(machine, tokens=both.tokens or None)
            if x.number != ENCODING
        )
    except NodeError:
        return metrics.EXACT_DB
