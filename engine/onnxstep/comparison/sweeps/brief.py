"""What all the comparisons of a sweep have in common, and its form for another process."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

from onnxstep.comparison.alignment.mapping import read_mapping
from onnxstep.comparison.calls.comparing import compare_run
from onnxstep.comparison.dispatch import UNCACHED, Other, check_name, is_precision
from onnxstep.comparison.files import is_dump
from onnxstep.comparison.options import Options
from onnxstep.comparison.results import Comparison
from onnxstep.comparison.variations.kinds import is_variation
from onnxstep.errors import Error
from onnxstep.execution.precision import as_policy
from onnxstep.execution.scenario import Scenario
from onnxstep.experiments.masks import check_mask_name
from onnxstep.experiments.metrics.focus import parse_focus
from onnxstep.experiments.metrics.goal import metric_file
from onnxstep.model.graph import Model
from onnxstep.model.loader import ModelSource, load
from onnxstep.model.program import MAIN, Program, parts_of
from onnxstep.ops.plugins import run_file
from onnxstep.progress import Progress
from onnxstep.runtimes.own import packed, unpack
from onnxstep.runtimes.peer import Peer
from onnxstep.runtimes.settings import Settings, parse_options
from onnxstep.tensors.values import Value


@dataclass(frozen=True)
class Brief:
    model: Model
    against: str | Model  # a runtime, a precision or a second model
    options: Options
    scenario: Scenario  # whose inputs each sample replaces
    plugins: Sequence[Path] = ()  # loaded here already, but not in another process

    @property
    def runtime(self) -> Settings | None:
        return self.options.runtime_settings(self.against) or self.options.deployment

    def compare(
        self, inputs: Mapping[str, Value], budget: int, progress: Progress, peer: Peer | None = None
    ) -> Comparison:
        scenario = replace(self.scenario, inputs=inputs)
        return compare_run(self.model, scenario, self.against, self.options, budget, progress, peer)


def brief_for(
    model: Model,
    against: Other,
    options: Options,
    scenario: Scenario,
    plugins: Sequence[Path] = (),
) -> Brief:
    """Open the other side, and refuse at once what would be wrong for every sample."""
    if options.mask is not None:
        check_mask_name(parts_of(model)[MAIN].graph, options.mask)
    is_named = options.runtime_settings(against) is not None or is_precision(against)
    is_named |= isinstance(model, Program) and isinstance(against, str) and against == UNCACHED
    is_named |= not isinstance(model, Program) and is_variation(against)
    if not is_named:
        check_name(against)
        if is_dump(against):
            raise Error(
                "Saved activations belong to one set of inputs, so they can't be compared with "
                "many samples. Compare against a runtime, a precision or a second model."
            )
    for each in options.goal.focus:
        parse_focus(each, model.graph.outputs)
    options = replace(options, runtime_options=parse_options(options.runtime_options))
    if options.mapping is not None:
        options = replace(options, mapping=dict(read_mapping(options.mapping)))
    other = str(against) if is_named else load(cast(ModelSource, against))
    return Brief(model, other, options, replace(scenario, inputs={}, edits=()), plugins)


def to_json(brief: Brief, place: Callable[[Model | Path], str]) -> dict[str, Any]:
    """`place` says where the other process finds a model or a plugin."""
    scenario, against, file = brief.scenario, brief.against, metric_file(brief.options.metric)
    if isinstance(brief.model, Program):
        raise Error("Many calls are compared in one process. Leave out --jobs and --scheduler.")
    if callable(brief.options.metric):
        raise Error("Another process can't be given a function. Give the metric as FILE.py:NAME.")
    settings = brief.runtime
    own = settings.adapter if settings and settings.adapter.function else None
    return {
        "version": version("onnxstep"),
        "model": place(brief.model),
        "against": against if isinstance(against, str) else {"model": place(against)},
        "plugins": [place(each) for each in brief.plugins],
        "runtime": own and packed(own, place),
        "options": asdict(brief.options),
        "metric_file": file and (place(file[0]), file[1]),
        "seed": scenario.seed,
        "precision": scenario.precision and str(scenario.precision),
        "max_iterations": scenario.max_iterations,
    }


def from_json(data: Mapping[str, Any], folder: Path) -> Brief:
    """Load the plugins and the models, whose places may be relative to `folder`."""
    if data["version"] != version("onnxstep"):
        raise Error(
            f"A worker has onnxstep {version('onnxstep')}, and not {data['version']}. "
            "Install the same version everywhere."
        )
    for plugin in data["plugins"]:
        run_file(folder / plugin, "plugin")
    if data["runtime"]:
        unpack(data["runtime"], folder)
    against, file = data["against"], data["metric_file"]
    metric = {"metric": f"{folder / file[0]}:{file[1]}"} if file else {}
    return Brief(
        load(folder / data["model"]),
        against if isinstance(against, str) else load(folder / against["model"]),
        Options(**data["options"] | metric),
        Scenario({}, data["seed"], (), as_policy(data["precision"]), data["max_iterations"]),
    )
