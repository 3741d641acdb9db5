"""Compares an export with its module: on the given inputs, and then at other sizes."""

from collections.abc import Callable
from dataclasses import replace

from onnxstep.comparison.alignment.mapping import read_mapping
from onnxstep.comparison.calls.comparing import compare_run
from onnxstep.comparison.options import Options
from onnxstep.comparison.pytorch.arguments import Caller
from onnxstep.comparison.pytorch.source import ModuleError, ModuleSource
from onnxstep.comparison.results import Comparison, Culprit
from onnxstep.comparison.wording import subject
from onnxstep.execution.failures import NodeError
from onnxstep.execution.scenario import Scenario
from onnxstep.inputs.resizing import Resized, resized
from onnxstep.model.graph import Model
from onnxstep.model.stack_traces import source_lines
from onnxstep.progress import Progress

MOST_SIZES = 4
BAKED_IN = "Tracing may have baked in a size, or a branch that depends on one."


def compare_module(
    model: Model,
    scenario: Scenario,
    caller: Caller,
    options: Options,
    budget: int,
    progress: Progress,
) -> Comparison:
    def compare_on(own: Scenario) -> Comparison:
        progress("Running PyTorch", 0, None)
        source = ModuleSource(caller, own.inputs, read_mapping(options.mapping))
        return compare_run(model, own, source, options, budget, progress)

    found = compare_on(scenario)
    is_open = found.verdict == "match" and not scenario.edits
    for other in resized(model, scenario.inputs)[:MOST_SIZES] if is_open else ():
        found = _at_size(found, other, replace(scenario, inputs=other.inputs), compare_on)
        if found.verdict != "match":
            break
    return found


def _at_size(
    first: Comparison, size: Resized, scenario: Scenario, compare: Callable[[Scenario], Comparison]
) -> Comparison:
    """Return the first comparison with a note, unless this size shows a fault."""
    change = f"'{size.name}' at {size.after:,}, and not {size.before:,}"
    try:
        other = compare(scenario)
    except ModuleError as error:
        return replace(first, notes=[*first.notes, f"Nothing is known of {change}. {error}"])
    except NodeError as error:
        return _failing(first, error, change)
    if other.verdict != "mismatch":
        other.close()
        outcome = "They match too" if other.verdict == "match" else "It is inconclusive"
        return replace(first, notes=[*first.notes, f"{outcome} with {change}."])
    first.close()
    summary = other.summary.replace(": ", f", with {change}: ", 1)
    note = f"On the inputs that were given, they match. {BAKED_IN}"
    return replace(other, summary=summary, notes=[note, *other.notes])


def _failing(first: Comparison, error: NodeError, change: str) -> Comparison:
    node, address = error.address.node, str(error.address)
    culprit = Culprit(
        (address,),
        tuple(error.address.call.prefix() + name for name in node.outputs if name),
        (node.op,),
        reason=f"With {change}, PyTorch runs and the model doesn't. {error} {BAKED_IN}",
        source=next(map(str, source_lines(node)), None),
    )
    summary = (
        f"Mismatch with {first.against}, with {change}: {subject(culprit)} fails. "
        "On the inputs that were given, they match."
    )
    return replace(first, verdict="mismatch", summary=summary, culprits=[culprit])
