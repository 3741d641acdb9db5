"""`onnxstep compare`: one sentence, a short ranked list and a reproducer."""

from __future__ import annotations

import argparse
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxstep.runtimes import RUNTIMES
from onnxstep_app.cli import calls, options, status, terminal
from onnxstep_app.cli.progress import Progress

if TYPE_CHECKING:
    from onnxstep.comparison import Comparison
    from onnxstep.model import Model

EXAMPLES = """\
  onnxstep compare model.onnx --against onnxruntime          optimised, as deployed
  onnxstep compare model.onnx --against int8.onnx -i inputs.npz
  onnxstep compare model.onnx --against int8.onnx --on openvino -i inputs.npz
  onnxstep compare model.onnx --against dump.npz -i inputs.npz
  onnxstep compare model.onnx --against tract --reproducer case/
  onnxstep compare model.onnx --against onnxruntime --samples inputs/ --jobs 4
  onnxstep compare model.onnx --against int8.onnx --samples inputs/ --metric top1 --target 0.99
  onnxstep compare decoder.onnx --against int4.onnx --text "Once upon a time" --generate 32"""

_STATUSES = {"match": status.FINE, "mismatch": status.CHECK_FAILED, "inconclusive": status.NOT_DONE}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    runtimes = [
        f"{name}, {name}:{'|'.join(each.levels)}" if each.levels else name
        for name, each in RUNTIMES.items()
    ]
    add = parser.add_argument
    add(
        "--against",
        required=True,
        metavar="OTHER",
        help=f"{', '.join(runtimes)}, a precision, a second model, saved activations, "
        "unbatched, unpadded or uncached",
    )
    add("--rtol", type=float, metavar="R", help="hold every element to this relative tolerance")
    add("--atol", type=float, metavar="A", help="and to this absolute one (default: by type)")
    options.add_mask(parser)
    add(
        "--mapping",
        metavar="FILE",
        help="JSON that pairs our tensors' names with a model's or a dump's",
    )
    add("--html", metavar="FILE", help="save a report that needs no other file")
    add("--reproducer", metavar="DIR", help="save the worst culprit as a small case")
    options.add_precision(parser)
    options.add_json(parser)
    options.add_goal(parser, ". It then decides the verdict")
    _add_runtime(parser)
    _add_samples(parser)
    calls.add_calls(parser)
    options.add_running(parser)


def _add_runtime(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("runtimes").add_argument
    add("--on", metavar="RUNTIME", help="also run the second model there, and judge those outputs")
    add("--provider", metavar="NAMES", help="onnxruntime's execution providers, such as cuda")
    add(
        "--runtime-option",
        action="append",
        dest="runtime_options",
        metavar="KEY=VALUE",
        help="a setting of the runtime or its provider",
    )
    add("--timeout", type=float, metavar="SECONDS", help="after which a runtime counts as hung")


def _add_samples(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("many inputs")
    group.add_argument(
        "--samples", metavar="DIR", help="compare each input set in it, and the worst in full"
    )
    either = group.add_mutually_exclusive_group().add_argument
    either(
        "--jobs", type=options.whole_number(1), metavar="N", help="processes to use (default: 1)"
    )
    either("--scheduler", metavar="ADDRESS", help="on the Dask cluster at tcp://HOST:PORT")


def execute(arguments: argparse.Namespace) -> int:
    from onnxstep_app.cli import loading

    _check(arguments)
    model = loading.open_model(arguments)
    loading.check_targets(arguments.html)
    work = _compare if arguments.samples is None else _sweep
    with work(model, arguments) as comparison:
        _print(comparison, arguments.json)
        if arguments.reproducer is not None:  # first, since the report may go into its folder
            _save_reproducer(comparison, arguments.reproducer)
        if arguments.html is not None:
            _save_report(comparison, arguments.html)
    return _STATUSES[comparison.verdict]


def _check(arguments: argparse.Namespace) -> None:
    """Refuse now what would otherwise show only once the work is done."""
    from onnxstep.comparison import NEEDS_OWN_TYPES, check_folder
    from onnxstep.errors import Error

    if arguments.samples is None and (arguments.jobs or arguments.scheduler is not None):
        raise Error("--jobs and --scheduler share out many samples. Give a folder with --samples.")
    if arguments.reproducer is not None:
        check_folder(Path(arguments.reproducer))
        if arguments.precision or arguments.overrides:
            raise Error(NEEDS_OWN_TYPES)
        if (
            arguments.html
            and Path(arguments.html).resolve() == Path(arguments.reproducer).resolve()
        ):
            raise Error("--html and --reproducer name the same path. Give each its own.")
    if arguments.html is not None:
        from onnxstep_app.report.document import check_report_path

        check_report_path(arguments.html)


def _sweep(model: Model, arguments: argparse.Namespace) -> Comparison:
    from onnxstep.comparison import Options, brief_for, compare_samples
    from onnxstep.inputs import Feed
    from onnxstep_app.cli import loading

    brief = brief_for(
        model,
        arguments.against,
        Options(**_options(arguments)),
        loading.scenario_of(Feed({}), arguments),
        [Path(each).expanduser() for each in arguments.plugin],
    )
    samples, workers = loading.samples_of(arguments), (arguments.jobs or 1, arguments.scheduler)
    with Progress("Samples") as bar:
        comparison = compare_samples(brief, samples, bar, arguments.memory, *workers)
    assert comparison.sweep is not None
    for message in samples.read(model, comparison.sweep.worst, arguments.seed).notes:
        terminal.note(message)
    return comparison


def _compare(model: Model, arguments: argparse.Namespace) -> Comparison:
    from onnxstep.comparison import compare, is_dump
    from onnxstep_app.cli import loading

    is_fed = arguments.inputs or loading.media_of(arguments).texts
    # Saved activations may hold the inputs, and then the report says where they came from.
    is_left_to_dump = not is_fed and is_dump(arguments.against)
    feed = None if is_left_to_dump else loading.open_inputs(model, arguments)
    settings: dict[str, Any] = {**_options(arguments), **loading.limits_of(arguments)}
    with Progress("Comparing") as bar:
        return compare(
            model,
            arguments.against,
            feed,
            seed=arguments.seed,
            precision=loading.precision_of(arguments),
            dims=dict(arguments.dims),
            fill=arguments.fill,
            progress=bar,
            **settings,
        )


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    from onnxstep.comparison import Options

    return {each.name: getattr(arguments, each.name) for each in fields(Options)}


def _print(comparison: Comparison, as_json: bool) -> None:
    from onnxstep.present import comparison as one, sweep as many

    sweep = comparison.sweep
    if as_json:
        terminal.print_json(comparison.to_dict())
    else:
        terminal.show(
            [*(many.sections(sweep, sweep.worst) if sweep else []), *one.sections(comparison)]
        )
    if sweep and sweep.failed and as_json:
        first = sweep.failed[0]
        terminal.warn(
            f"{len(sweep.failed):,} of the samples could not be compared, such as '{first.name}': "
            f"{first.error}"
        )


def _save_report(comparison: Comparison, path: str) -> None:
    from onnxstep_app.report.document import report, save_report

    sweep = comparison.sweep
    save_report(report(comparison, sweep, sweep.worst if sweep else ""), path)
    terminal.note(f"Saved the report as {path}.")


def _save_reproducer(comparison: Comparison, folder: str) -> None:
    """The verdict stands even where there is nothing to cut out."""
    if culprit := next((each for each in comparison.culprits if each.nodes), None):
        terminal.note(comparison.save_reproducer(folder, culprit))
    else:
        terminal.note("No node is to blame, so no reproducer was saved.")
