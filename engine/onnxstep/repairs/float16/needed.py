"""The nodes that must stay wide because they overflow, which spares the search a trial for each."""

from collections.abc import Collection, Mapping, Sequence

from onnxstep.execution.failures import NodeError
from onnxstep.execution.machine import Machine
from onnxstep.execution.precision import Policy
from onnxstep.execution.precision.policy import TYPES
from onnxstep.experiments.metrics.goal import Goal, Measured
from onnxstep.experiments.walking import Executed, walk
from onnxstep.progress import Beat
from onnxstep.repairs.float16.float32_statistics import nonfinite, reads_too_large
from onnxstep.repairs.float16.search import Candidate
from onnxstep.repairs.samples import Sample
from onnxstep.tensors.values import DType


def without_twins(overflowing: Sequence[Candidate], alone: Mapping[str, Measured]) -> list[str]:
    """Return one node for each role of which none has been measured."""
    known = {node.role for node in overflowing if node.address in alone}
    firsts = {node.role: node.address for node in reversed(overflowing) if node.role not in known}
    return list(firsts.values())


def harmful_among(
    overflowing: Sequence[Candidate], alone: Mapping[str, Measured], goal: Goal
) -> set[str]:
    """A node whose impact wasn't measured is taken to be like its twins in other layers."""
    measured = [node for node in overflowing if node.address in alone]
    # Of very many overflows, each may do only its share of the harm that is allowed.
    limit = goal.limit / (len(overflowing) if len(measured) < len(overflowing) else 1)
    harms = {node.address: alone[node.address].error > limit for node in measured}
    by_role: dict[str, bool] = {}
    by_op: dict[str, bool] = {}
    for node in measured:
        by_role[node.role] = by_role.get(node.role, True) and harms[node.address]
        by_op[node.op] = by_op.get(node.op, True) and harms[node.address]
    return {
        node.address
        for node in overflowing
        if harms.get(node.address, by_role.get(node.role, by_op.get(node.op)))
    }


def would_overflow(
    sample: Sample, mixed: Policy, narrow: Policy, sites: Collection[str], beat: Beat
) -> set[str]:
    """Return the wide nodes that overflow if narrowed, on the inputs that they get in a mixed run.

    Those may be smaller than in float32, as after a constant that is clamped.
    """
    machine, found = Machine(sample.model, sample.under(narrow)), set[str]()
    for step in walk(Machine(sample.model, sample.under(mixed))):
        if (
            step.site in sites
            and step.site not in found
            and _overflows(step, machine, TYPES[narrow.name])
        ):
            found.add(step.site)
        beat()
    return found


def _overflows(step: Executed, narrow: Machine, dtype: DType) -> bool:
    if reads_too_large(step, dtype):
        return True
    try:
        made = step.again(narrow, step.inputs)
    except NodeError:
        return True
    wide = dict(zip(step.node.outputs, step.outputs, strict=True))
    return any(nonfinite(x).beyond(nonfinite(wide[name])) for name, x in made.items())
