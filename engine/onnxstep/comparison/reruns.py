"""The other side as another run of our own: in another precision, or with other inputs or edits."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from onnxstep.comparison.source import Context, Source
from onnxstep.execution.failures import NodeError
from onnxstep.execution.precision import Policy
from onnxstep.execution.scenario import Scenario
from onnxstep.experiments.regions import Region
from onnxstep.experiments.sides import Fetch, Side
from onnxstep.model.graph import Model
from onnxstep.tensors.values import Value


class RunSource(Source):
    """A model whose tensors have our names, under a scenario of its own."""

    def __init__(self, model: Model, scenario: Scenario, label: str) -> None:
        self._model, self._scenario, self.label = model, scenario, label

    def open(self, context: Context) -> None:
        self._side = side = Side(self._model, self._scenario, context.budget, context.progress)
        self._is_ours = self._model is context.model
        self._names = list(side.graph.required_inputs)
        for done, node in enumerate(side.graph.steps):
            context.progress("Running the other side", done, len(side.graph.steps))
            written = [name for name in node.outputs if name]
            try:
                for name in written:
                    side.value(name)
            except NodeError as error:
                self.notes = [f"The other side's run stops early. {error}"]
                return
            self._names += written

    def names(self) -> Collection[str]:
        return self._names

    def tensor(self, name: str) -> Value:
        return self._side.value(name)

    def rerun(self, region: Region, fetch: Fetch) -> Mapping[str, Value] | None:
        side = self._side

        def given(name: str) -> Value:
            return side.value(name) if name in side.graph.weights else fetch(name)

        try:
            return side.run_nodes(region.nodes, given, region.outputs) if self._is_ours else None
        except NodeError:
            return None


def in_precision(ours: Side, policy: Policy | None) -> RunSource:
    return RunSource(ours.model, replace(ours.scenario, precision=policy), f"the model in {policy}")
