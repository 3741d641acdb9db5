"""`onnxstep run`: runs a model to its end, holding no more than the live tensors."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxstep.present import Section, lines
from onnxstep.wording import counted, seconds_text
from onnxstep_app.cli import calls, options, status, terminal
from onnxstep_app.cli.progress import Progress

if TYPE_CHECKING:
    from onnxstep.execution import Machine
    from onnxstep.model import Model
    from onnxstep.tensors import Value

EXAMPLES = """\
  onnxstep run model.onnx                          with generated inputs
  onnxstep run model.onnx -i inputs.npz -o out.npz
  onnxstep run model.onnx -i ids=ids.npy --fill    generate the other inputs
  onnxstep run model.onnx -i cat.jpg --normalise imagenet
  onnxstep run model.onnx --all -o every.npz       save every intermediate too
  onnxstep run decoder.onnx --text "The capital of France is" --generate 32
  onnxstep run vad.onnx -i speech.wav --stream input --chunk 512 --overlap 64"""

_SINGLE_TENSOR_SUFFIXES = (".npy", ".csv")
_MOST_CONSTANTS = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="save to an .npz, or one output to an .npy or .csv"
    )
    parser.add_argument("--all", action="store_true", help="include every intermediate tensor")
    parser.add_argument(
        "--inside", action="store_true", help="with --all, those of inner graphs too, by address"
    )
    options.add_precision(parser)
    options.add_json(parser)
    calls.add_calls(parser)
    options.add_running(parser)


def execute(arguments: argparse.Namespace) -> int:
    from onnxstep.execution import Machine
    from onnxstep_app.cli import loading
    from onnxstep_app.cli.summaries import summaries_section, summarise

    model = loading.open_model(arguments)
    loading.check_targets(arguments.output)
    _check(model, arguments)
    feed = loading.open_inputs(model, arguments)
    machine = Machine(model, loading.scenario_of(feed, arguments))
    _note_constants(machine)
    start, intermediates, outputs, count = time.perf_counter(), [], [], _Count()
    with _saving(model, arguments.output) as save:
        for name, value in _intermediates(machine, arguments.inside, count):
            if arguments.all:
                save(name, value)
                # Saving is what was asked for then, and thousands of rows would bury the outputs.
                if arguments.json or not arguments.output:
                    intermediates.append(summarise(name, value))
        for name, value in machine.outputs().items():
            save(name, value)
            outputs.append(summarise(name, value))
    seconds = time.perf_counter() - start
    _warn_of_faults(model, outputs)
    generation = _generation(machine, count.calls)
    if arguments.json:
        inputs = [
            {**summarise(name, value), "generated": name in feed.generated}
            for name, value in feed.values.items()
        ]
        terminal.print_json(
            {"inputs": inputs, "outputs": outputs}
            | ({"intermediates": intermediates} if arguments.all else {})
            | ({"calls": count.calls} if count.calls else {})
            | ({"generation": generation} if generation else {})
            | {"steps": count.steps, "seconds": seconds, "saved": arguments.output}
        )
    else:
        over = f" over {counted(count.calls, 'call')}" * bool(count.calls)
        ran = f"Ran {counted(count.steps, 'node')}{over} in {seconds_text(seconds)}."
        tables = map(summaries_section, ("Intermediates", "Outputs"), (intermediates, outputs))
        terminal.show([Section(lines=lines(ran)), *_text_sections(generation), *tables])
    return status.FINE


@dataclass
class _Count:
    steps: int = 0  # in the user's main graph
    calls: int = 0


def _generation(machine: Machine, count: int) -> dict[str, Any] | None:
    """Return the new tokens, if there are any. Of a stream, mention what isn't stacked."""
    from onnxstep.programs import Generation, generated, script_of

    script, outputs = script_of(machine.plan.model), machine.outputs()
    if isinstance(script, Generation):
        return generated(script, outputs[script.tokens])
    for name in script.unstacked(outputs, count) if script else ():
        terminal.note(f"'{name}' is state that grows or is large, so only its last value is kept.")
    return None


def _text_sections(generation: dict[str, Any] | None) -> list[Section]:
    if generation is None:
        return []
    texts = generation["text"] or [" ".join(map(str, row)) for row in generation["tokens"]]
    return [Section("Generated", lines(*(f'"{text}"' for text in texts)))]


def _note_constants(machine: Machine) -> None:
    """List the constants that don't fit the simulated precision."""
    from onnxstep.execution import changed_constants

    changed = changed_constants(machine.plan.types) if machine.plan.types else []
    for each in changed[:_MOST_CONSTANTS]:
        terminal.note(f"A constant is {each.change}. {each}.")
    if len(changed) > _MOST_CONSTANTS:
        terminal.note(f"So are {len(changed) - _MOST_CONSTANTS:,} more. See 'onnxstep precision'.")


def _intermediates(machine: Machine, inside: bool, count: _Count) -> Iterator[tuple[str, Value]]:
    """Run the model, yielding each result that is not an output, under its address."""
    from onnxstep.model import Driver, Program

    model, graph = machine.plan.model, machine.call.graph
    floor = int(isinstance(model, Program))
    model.check_unchanged()
    with Progress("Running") as progress:
        while not machine.finished:
            machine.advance()
            call, node = machine.call, machine.step.node
            if isinstance(node, Driver):
                count.calls += call.iteration is not None
                progress(f"Call {count.calls:,}", count.calls, None)
                continue
            if machine.entered or (call.depth > floor and not inside):
                continue
            count.steps += call.depth == floor
            if not call.depth:
                progress(node.name, count.steps, len(graph.steps))
            for name, value in zip(node.outputs, machine.made, strict=True):
                if name and (call.depth or name not in graph.outputs):
                    yield call.prefix() + name, value


def _check(model: Model, arguments: argparse.Namespace) -> None:
    from onnxstep.errors import Error

    if arguments.inside and not arguments.all:
        raise Error("--inside adds the tensors of inner graphs to those of --all. Give both.")
    suffix = Path(arguments.output or "").suffix.lower()
    if suffix in _SINGLE_TENSOR_SUFFIXES and (arguments.all or len(model.graph.outputs) != 1):
        raise Error(f"A {suffix} file holds only one tensor. Save to an .npz file instead.")


@contextmanager
def _saving(model: Model, path: str | None) -> Iterator[Callable[[str, Value], None]]:
    from onnxstep.tensors import writing_npz

    if path is None:
        yield lambda name, value: None
    elif Path(path).suffix.lower() in _SINGLE_TENSOR_SUFFIXES:
        yield lambda name, value: _save_single(path, name, value)
    else:
        with writing_npz(path, {*model.graph.producers, *model.graph.outputs}) as writer:
            yield writer.add
        terminal.note(f"Saved {counted(len(writer), 'tensor')} to '{path}'.")


def _save_single(path: str, name: str, value: Value) -> None:
    from onnxstep.errors import Error
    from onnxstep.tensors import save_csv, save_npy

    if not hasattr(value, "shape"):
        raise Error(f"The output '{name}' is not a tensor. Save to an .npz file instead.")
    (save_csv if path.lower().endswith(".csv") else save_npy)(path, value)
    terminal.note(f"Saved '{name}' to '{path}'.")


def _warn_of_faults(model: Model, outputs: list[dict[str, Any]]) -> None:
    """Mention the errors that the run didn't come across, and outputs that aren't finite."""
    if errors := [each.message for each in model.findings if each.severity == "error"]:
        more = f" 'onnxstep info' lists {len(errors) - 1:,} more." * (len(errors) > 1)
        terminal.warn(errors[0] + more)
    for each in outputs:
        if each["nans"] or each["infs"]:
            terminal.warn(f"'{each['name']}' holds {each['nans']:,} NaN and {each['infs']:,} Inf.")
