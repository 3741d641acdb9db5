"""Opens what the shared options name. This imports the engine, so import it inside `execute`."""

import argparse
import os
from typing import Any

from onnxstep.atomic import check_target
from onnxstep.errors import Error
from onnxstep.execution import MAX_ITERATIONS, Policy, Scenario, as_policy, parse_override
from onnxstep.inputs import Feed, Media, Samples, resolve_inputs
from onnxstep.model import Model
from onnxstep.ops import load_plugin
from onnxstep.programs import Calls, program_of
from onnxstep.runtimes import RUNTIMES
from onnxstep.tensors import as_path
from onnxstep_app.cli import calls, terminal
from onnxstep_app.tabs import TABS

MAX_WARNINGS = 5


def load_plugins(arguments: argparse.Namespace) -> None:
    for plugin in arguments.plugin:
        load_plugin(plugin, lambda: [*TABS.values(), *(x.function for x in RUNTIMES.values())])


def open_model(arguments: argparse.Namespace) -> Model:
    """Load the plugins and MODEL, and print the model's warnings."""
    load_plugins(arguments)
    names = (*calls.NAMES, "tokenizer")
    given: dict[str, Any] = {name: getattr(arguments, name, None) for name in names}
    model = program_of(arguments.model, Calls(**given))
    # Errors are left to the run, which stops at the first one that matters.
    warnings = [finding.message for finding in model.findings if finding.severity == "warning"]
    for message in warnings[:MAX_WARNINGS]:
        terminal.warn(message)
    if (more := len(warnings) - MAX_WARNINGS) > 0:
        terminal.warn(f"'onnxstep info' lists {more:,} more.")
    return model


def check_targets(*paths: str | None) -> None:
    """Announce what the command will save, so that it stops early if it can't."""
    given = [path for path in paths if path is not None]
    if len(set(map(os.path.realpath, given))) < len(given):
        raise Error(f"One result would overwrite the other in '{given[-1]}'. Give each its own.")
    for path in given:
        check_target(path)


def open_inputs(model: Model, arguments: argparse.Namespace) -> Feed:
    """Read or generate the inputs, and print what was generated or converted."""
    feed = resolve_inputs(
        model,
        arguments.inputs,
        dims=dict(arguments.dims),
        seed=arguments.seed,
        fill=arguments.fill,
        media=media_of(arguments),
    )
    for message in feed.notes:
        terminal.note(message)
    return feed


def open_samples(model: Model, arguments: argparse.Namespace) -> tuple[list[str], list[Scenario]]:
    """Return the samples' names, if there are any, and a scenario for each set of inputs."""
    if arguments.samples is None:
        return [], [scenario_of(open_inputs(model, arguments), arguments)]
    names, feeds = samples_of(arguments).read_all(model, arguments.seed)
    for message in dict.fromkeys(note for feed in feeds for note in feed.notes):
        terminal.note(message)
    return names, [scenario_of(feed, arguments) for feed in feeds]


def samples_of(arguments: argparse.Namespace) -> Samples:
    """Return the folder of --samples. Whatever else is said about inputs holds for each."""
    return Samples(
        as_path(arguments.samples),
        tuple(arguments.inputs),
        dict(arguments.dims),
        arguments.fill,
        media_of(arguments),
    )


def scenario_of(feed: Feed, arguments: argparse.Namespace) -> Scenario:
    return Scenario(
        feed.values,
        seed=arguments.seed,
        precision=precision_of(arguments),
        max_iterations=arguments.max_iterations or MAX_ITERATIONS,
    )


def precision_of(arguments: argparse.Namespace) -> Policy | None:
    """Return what --precision and --override ask for. Overrides alone are exceptions to fp32."""
    if not hasattr(arguments, "precision") or not arguments.overrides:
        return as_policy(getattr(arguments, "precision", None))
    return policy_of(arguments.precision or "fp32", arguments.overrides)


def policy_of(precision: str, overrides: list[str]) -> Policy:
    return Policy.parse(precision).overridden(map(parse_override, overrides))


def media_of(arguments: argparse.Namespace) -> Media:
    return Media(
        texts=tuple(arguments.text),
        tokenizer=arguments.tokenizer,
        layout=arguments.layout,
        normalise=arguments.normalise,
        bgr=arguments.bgr,
        crop=arguments.crop,
        sample_rate=arguments.sample_rate,
    )


def limits_of(arguments: argparse.Namespace) -> dict[str, int]:
    """Return the limits that were set, as the keywords `memory` and `max_iterations`."""
    limits = {"memory": arguments.memory, "max_iterations": arguments.max_iterations}
    return {name: value for name, value in limits.items() if value is not None}
