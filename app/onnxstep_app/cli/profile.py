"""`onnxstep profile`: times each node, and counts its operations and memory."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from onnxstep_app.cli import calls, options, status, terminal
from onnxstep_app.cli.progress import Progress

if TYPE_CHECKING:
    from onnxstep.execution import Scenario
    from onnxstep.model import Model
    from onnxstep.profile import Report, RuntimeProfile

EXAMPLES = """\
  onnxstep profile model.onnx                        with generated inputs
  onnxstep profile model.onnx -i inputs.npz --runs 20
  onnxstep profile model.onnx --runtime onnxruntime  with its times beside ours
  onnxstep profile model.onnx --runtime onnxruntime_profile.json
  onnxstep profile model.onnx --trace trace.json --csv nodes.csv"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add(
        "--runs",
        type=options.whole_number(1),
        metavar="N",
        help="timed runs, after one to warm up (default: 5)",
    )
    add(
        "--runtime",
        metavar="onnxruntime|FILE",
        help="add onnxruntime's times: by running it, or from a profile that it wrote",
    )
    add("--trace", metavar="FILE", help="save a Chrome trace, which Perfetto opens")
    add("--csv", metavar="FILE", help="save a row for each node")
    options.add_precision(parser)
    options.add_json(parser)
    calls.add_calls(parser)
    options.add_running(parser)


def execute(arguments: argparse.Namespace) -> int:
    from onnxstep.atomic import replacing
    from onnxstep.present.profile import sections
    from onnxstep.profile import as_json, chrome_trace, csv_table
    from onnxstep_app.cli import loading

    model = loading.open_model(arguments)
    loading.check_targets(arguments.trace, arguments.csv)
    recorded = _open_runtime(arguments.runtime)
    scenario = loading.scenario_of(loading.open_inputs(model, arguments), arguments)
    report = _measure(model, scenario, arguments, recorded)
    for note in report.notes:
        terminal.warn(note)
    if report.runtime and scenario.precision:
        terminal.warn("onnxruntime ran the model as stored, not in that precision.")
    if arguments.json:
        terminal.print_json(as_json(report))
    else:
        terminal.show(sections(report))
    for path, write in [(arguments.trace, chrome_trace), (arguments.csv, csv_table)]:
        if path is not None:
            with replacing(path) as temporary:
                temporary.write_bytes(write(report))
            terminal.note(f"Saved '{path}'.")
    return status.FINE


def _measure(
    model: Model, scenario: Scenario, arguments: argparse.Namespace, runtime: RuntimeProfile | None
) -> Report:
    from onnxstep.profile import DEFAULT_RUNS, PROFILERS, Report, attach, profile, profile_runtime

    runs = arguments.runs or DEFAULT_RUNS
    with Progress("Profiling") as progress:
        ours = profile(model, scenario, runs, progress)
        if arguments.runtime in PROFILERS:
            runtime = profile_runtime(arguments.runtime, model, scenario.inputs, runs, progress)
    return Report(ours, runtime and attach(ours, runtime))


def _open_runtime(text: str | None) -> RuntimeProfile | None:
    """Read a profile file, or see that onnxruntime is there, before any time is spent."""
    from onnxstep.errors import Error
    from onnxstep.ledger import note_read
    from onnxstep.profile import PROFILERS, check_installed, read_profile

    if text in PROFILERS:
        check_installed(str(text))
    elif text is not None:
        if not Path(text).exists():
            raise Error(
                f"--runtime takes 'onnxruntime' or a profile file, and '{text}' is neither."
            )
        note_read(text)
        return read_profile(Path(text))
    return None
