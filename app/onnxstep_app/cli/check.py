"""`onnxstep check`: what is wrong with a model, where there is no second side."""

import argparse
from collections.abc import Sequence

from onnxstep_app.cli import calls, options, status, terminal
from onnxstep_app.cli.progress import Progress

EXAMPLES = """\
  onnxstep check model.onnx
  onnxstep check model.onnx -i inputs.npz --json
  onnxstep check decoder.onnx --with-past decoder_with_past.onnx --text "Once upon a time\""""

_INPUTS = (
    *("inputs", "dims", "fill", "seed", "text", "tokenizer", "layout", "normalise", "bgr"),
    *("crop", "sample_rate", "max_iterations"),
)
_SPELLED = {"inputs": "-i", "dims": "--dim"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_json(parser)
    calls.add_calls(parser)
    options.add_running(parser)


def execute(arguments: argparse.Namespace) -> int:
    from onnxstep.checks import Given, calls_for, run_checks
    from onnxstep.execution import memory_budget
    from onnxstep.present.checks import sections
    from onnxstep_app.cli import loading

    vars(arguments).update(calls_for(vars(arguments)))
    model = loading.open_model(arguments)
    feed = loading.open_inputs(model, arguments)
    scenario, budget = loading.scenario_of(feed, arguments), memory_budget(arguments.memory)
    with Progress("Checking") as progress:
        found = run_checks(model, feed, scenario, budget, progress)
    given = Given(*(_as_typed(arguments, each) for each in (["plugin"], _INPUTS, calls.NAMES)))
    if arguments.json:
        terminal.print_json(found.to_dict(given))
    else:
        terminal.show(sections(found, given))
    return status.FINE if found.verdict == "ok" else status.CHECK_FAILED


def _as_typed(arguments: argparse.Namespace, names: Sequence[str]) -> list[str]:
    """Return those of some options that were set, as the words of a command."""
    words = []
    for name in names:
        given, option = getattr(arguments, name), _SPELLED.get(name, f"--{name.replace('_', '-')}")
        for value in given if isinstance(given, list) else [given]:
            if value and (name, value) != ("normalise", "unit"):
                text = "=".join(map(str, value)) if name == "dims" else str(value)
                words += [option] if value is True else [option, text]
    return words
