"""Finds a Dropout or a BatchNormalization that was exported in training mode."""

from collections.abc import Iterator

import numpy as np

from onnxstep.checks.scopes import calls, site, subject, value_of
from onnxstep.comparison.operators import is_training
from onnxstep.model.graph import Finding, Model

_EFFECTS = {
    "Dropout": "it drops values at random",
    "BatchNormalization": "it normalises by each batch's own statistics",
}


def training_findings(model: Model) -> Iterator[Finding]:
    """A mode that is one of the model's inputs is the caller's choice, and no fault."""
    for call in calls(model):
        for node in call.graph.steps:
            if node.op not in _EFFECTS or node.domain:
                continue
            settings = (value_of(call, name) for name in node.inputs[1:] if node.op == "Dropout")
            numbers = [x if x is None else np.ravel(x)[:1].astype(float) for x in settings]
            if all(x is None or x.size for x in numbers) and is_training(node, [None, *numbers]):
                message = (
                    f"Node {subject(call, node)} is in training mode, so {_EFFECTS[node.op]}. "
                    "Put the module in evaluation mode, and export it again."
                )
                yield Finding("error", message, site(call, node))
