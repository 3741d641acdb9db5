"""`onnxstep profile`: times each node, and counts its operations and memory."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from onnxstep_app.cli import options, status, terminal
from onnxstep_app.cli.progress import Progress

if TYPE_CHECKING:
    from onnxstep.analysis.profile.records import RuntimeProfile
    from onnxstep.analysis.profile.report import Report
    from onnxstep.execution.scenario import Scenario
    from onnxstep.model.graph import Model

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
    options.add_running(parser)


def execute(arguments: argparse.Namespace) -> int:
    from onnxstep.analysis.profile.exports import chrome_trace, csv_table
    from onnxstep.analysis.profile.report import as_json
    from onnxstep.atomic import replacing
    from onnxstep_app.cli import loading
    from onnxstep_app.cli.profile_tables import print_report

    model = loading.open_model(arguments)
    files = [(arguments.trace, chrome_trace), (arguments.csv, csv_table)]
    files = [(path, write) for path, write in files if path is not None]
    _check_targets(model, arguments, [path for path, _ in files])
    recorded = _open_runtime(arguments.runtime)
    scenario = loading.scenario_of(loading.open_inputs(model, arguments), arguments)
    report = _measure(model, scenario, arguments, recorded)
    for note in report.notes:
        terminal.warn(note)
    if arguments.json:
        terminal.print_json(as_json(report))
    else:
        print_report(report)
    for path, write in files:
        with replacing(path) as temporary:
            temporary.write_bytes(write(report))
        terminal.note(f"Saved '{path}'.")
    return status.FINE


def _measure(
    model: Model, scenario: Scenario, arguments: argparse.Namespace, runtime: RuntimeProfile | None
) -> Report:
    from onnxstep.analysis.profile.fusions import attach
    from onnxstep.analysis.profile.report import Report
    from onnxstep.analysis.profile.runtime import profile_onnxruntime
    from onnxstep.analysis.profile.timing import DEFAULT_RUNS, profile

    runs = arguments.runs or DEFAULT_RUNS
    with Progress("Profiling") as bar:

        def progress(stage: str, done: int, total: int | None) -> None:
            bar.update(done, total, stage)

        ours = profile(model, scenario, runs, progress)
        if arguments.runtime == "onnxruntime":
            runtime = profile_onnxruntime(model, scenario.inputs, runs, progress)
    return Report(ours, runtime and attach(ours, runtime))


def _open_runtime(text: str | None) -> RuntimeProfile | None:
    """Read a profile file, or see that onnxruntime is there, before any time is spent."""
    from onnxstep.analysis.profile.runtime import check_installed
    from onnxstep.analysis.profile.runtime_file import read_profile
    from onnxstep.errors import Error

    if text == "onnxruntime":
        check_installed()
    elif text is not None:
        if not Path(text).exists():
            raise Error(
                f"--runtime takes 'onnxruntime' or a profile file, and '{text}' is neither."
            )
        return read_profile(Path(text))
    return None


def _check_targets(model: Model, arguments: argparse.Namespace, paths: list[str]) -> None:
    from onnxstep.errors import Error

    weights = [file.path for file in model.storage.files] if model.storage else []
    inputs = [each for text in arguments.inputs for each in (text, text.partition("=")[2])]
    sources = [*weights, *inputs, *arguments.plugin, arguments.runtime]
    taken = {Path(source).resolve() for source in sources if source}
    for path in paths:
        if not path or path.endswith("/") or Path(path).is_dir():
            raise Error(f"'{path}' is not a file's name. Give one, such as profile.json.")
        if Path(path).resolve() in taken:
            raise Error(f"Saving to '{path}' would overwrite another file of this command.")
        taken.add(Path(path).resolve())
