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

    is_our_executor = True

    def __init__(self, model: Model, scenario: Scenario, label: str) -> None:
        self.model, self.scenario, self.label = model, scenario, label

    def open(self, context: Context) -> None:
        self._side = Side(
            self.model, self.scenario, context.budget, context.progress, context.opened
        )
        self._is_ours = self.model is context.model
        graph = self._side.graph
        self._names = dict.fromkeys(graph.required_inputs)
        self._names |= dict.fromkeys(name for name in graph.outputs if name not in graph.producers)
        self._run(context)
        self.missing_outputs = {
            name: "the other side doesn't return it"
            for name in context.ours.graph.outputs
            if name not in self._names or name not in graph.outputs
        }

    def names(self) -> Collection[str]:
        return self._names

    def tensor(self, name: str) -> Value:
        return self._side.value(name)

    def rerun(self, region: Region, fetch: Fetch) -> Mapping[str, Value] | None:
        side = self._side
        nodes = [side.graph.by_name[n.name] for n in region.nodes if n.name in side.graph.by_name]
        if not self._is_ours or [n.reads for n in nodes] != [n.reads for n in region.nodes]:
            return None

        def given(name: str) -> Value:
            return side.value(name) if name in side.graph.weights else fetch(name)

        try:
            return side.run_nodes(nodes, given, region.outputs)
        except NodeError:
            return None

    def _run(self, context: Context) -> None:
        steps = self._side.graph.steps
        for done, node in enumerate(steps):
            context.progress("Running the other side", done, len(steps))
            try:
                for name in filter(None, node.outputs):
                    self._side.value(name)
                    self._names[name] = None
            except NodeError as error:
                self.notes = [f"The other side's run stops early. {error}"]
                return


def in_precision(ours: Side, policy: Policy | None) -> RunSource:
    scenario = replace(ours.original_scenario, precision=policy)
    return RunSource(ours.original, scenario, f"the model in {policy}")
