"""Aligns the other side with our model, walking again where the first walk was misled."""

from onnxstep.comparison.alignment import likeness
from onnxstep.comparison.alignment.catalogue import Catalogue, Match, best_fit
from onnxstep.comparison.alignment.walk import Caution, LayerHints, Walk
from onnxstep.execution.failures import NodeError
from onnxstep.execution.machine import execute
from onnxstep.execution.scenario import Scenario
from onnxstep.model.graph import Model
from onnxstep.progress import Progress
from onnxstep.tensors.dtypes import is_float

MAX_RECHECKED = 64  # differing pairs; with more, the sides aren't one computation rewritten


def align(
    model: Model,
    scenario: Scenario,
    catalogue: Catalogue,
    progress: Progress,
    layers: LayerHints | None,
) -> dict[str, Match]:
    """Return their counterpart of each of our tensors that has one."""
    walk = Walk(model, scenario, catalogue, Caution(), layers)
    walk.finish(progress)
    caution = Caution(
        names=bool(walk.on_trust) and not walk.trusts_names,
        # If the outputs agree, what differs may be undone further on than any trial looked.
        short_trials=0 < len(walk.differing) <= MAX_RECHECKED
        and _outputs_agree(model, scenario, catalogue),
    )
    if caution != Caution():
        walk = Walk(model, scenario, catalogue, caution, layers)
        walk.finish(progress)
    return walk.lookup.pairs


def _outputs_agree(model: Model, scenario: Scenario, catalogue: Catalogue) -> bool:
    if not all(name in catalogue.fixed for name in model.graph.outputs):
        return False
    try:
        outputs = execute(model, scenario)
    except NodeError:
        return False
    return all(
        likeness.is_numeric(x) and is_float(x.dtype) and best_fit(x, catalogue.fixed[name]).is_equal
        for name, x in outputs.items()
    )
