"""`onnxstep compare`: one sentence, a short ranked list and a reproducer."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxstep_app.cli import options, status, terminal
from onnxstep_app.cli.progress import Progress
from onnxstep_app.cli.tables import counted, print_table

if TYPE_CHECKING:
    from onnxstep.comparison.results import Comparison, Culprit

EXAMPLES = """\
  onnxstep compare model.onnx --against onnxruntime          optimised, as deployed
  onnxstep compare model.onnx --against int8.onnx -i inputs.npz --mask attention_mask
  onnxstep compare model.onnx --against dump.npz -i inputs.npz
  onnxstep compare model.onnx --against tract --reproducer case/"""

CULPRITS_LISTED, CULPRITS_EXPLAINED, DIFFERENCES_LISTED = 10, 3, 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add(
        "--against",
        required=True,
        metavar="OTHER",
        help="onnxruntime, onnxruntime:none|basic|extended|all, tract, reference, a precision, "
        "a second model, or saved activations",
    )
    add("--rtol", type=float, metavar="R", help="hold every element to this relative tolerance")
    add("--atol", type=float, metavar="A", help="and to this absolute one (default: by type)")
    add("--mask", metavar="INPUT", help="leave out the places where this input is zero")
    add(
        "--mapping",
        metavar="FILE",
        help="JSON that pairs our tensors' names with a model's or a dump's",
    )
    add("--provider", metavar="NAME", help="onnxruntime's execution provider (default: CPU)")
    add("--timeout", type=float, metavar="SECONDS", help="after which a runtime counts as hung")
    add("--html", metavar="FILE", help="save a report that needs no other file")
    add("--reproducer", metavar="DIR", help="save the worst culprit as a small case")
    options.add_precision(parser)
    options.add_json(parser)
    options.add_running(parser)


def execute(arguments: argparse.Namespace) -> int:
    from onnxstep.comparison.reproducers.folder import check_folder

    if arguments.reproducer is not None:
        check_folder(Path(arguments.reproducer))
    with _compare(arguments) as comparison:
        if arguments.json:
            terminal.print_json(comparison.to_dict())
        else:
            print_comparison(comparison)
        if arguments.html is not None:
            _save_report(comparison, arguments.html)
        if arguments.reproducer is not None:
            _save_reproducer(comparison, arguments.reproducer)
        return status.CHECK_FAILED if comparison.culprits else status.FINE


def print_comparison(comparison: Comparison) -> None:
    terminal.say(comparison.summary, style="red" if comparison.culprits else "green")
    if comparison.culprits:
        _print_culprits(comparison.culprits)
    if differences := comparison.differences:
        terminal.heading("Differences in structure")
        terminal.say(*(f"  {each.message}" for each in differences[:DIFFERENCES_LISTED]))
        _print_rest(len(differences) - DIFFERENCES_LISTED)
    if comparison.notes:
        terminal.heading("Notes")
        terminal.say(*(f"  {note}" for note in comparison.notes))
    counts = ", ".join(f"{count:,} {name}" for name, count in comparison.counts.items())
    db = comparison.output_db
    terminal.say()
    terminal.say(f"Tensors: {counts}." + ("" if db is None else f" Worst output: {_db(db)} dB."))


def _compare(arguments: argparse.Namespace) -> Comparison:
    from onnxstep.comparison.api import compare
    from onnxstep.comparison.files import is_dump
    from onnxstep_app.cli import loading

    model = loading.open_model(arguments)
    is_fed = arguments.inputs or loading.media_of(arguments).texts
    # Saved activations may hold the inputs, and then the report says where they came from.
    is_left_to_dump = not is_fed and is_dump(arguments.against)
    feed = None if is_left_to_dump else loading.open_inputs(model, arguments)
    names = ("rtol", "atol", "mask", "mapping", "provider", "timeout", "seed")
    settings: dict[str, Any] = {name: getattr(arguments, name) for name in names}
    settings.update(loading.limits_of(arguments), precision=loading.precision_of(arguments))
    with Progress("Comparing") as bar:
        return compare(
            model,
            arguments.against,
            feed,
            dims=dict(arguments.dims),
            fill=arguments.fill,
            progress=lambda stage, done, total: bar.update(done, total, stage),
            **settings,
        )


def _print_culprits(culprits: list[Culprit]) -> None:
    terminal.heading("Culprits, by impact on the outputs (SQNR in dB: lower is worse)")
    rows = [
        (rank, _db(each.impact_db), _db(each.local_db), _db(each.total_db), *_place(each))
        for rank, each in enumerate(culprits[:CULPRITS_LISTED], 1)
    ]
    print_table(("#", "Impact", "Local", "Total", "Operators", "Nodes"), rows, ">>>>")
    _print_rest(len(culprits) - CULPRITS_LISTED)
    terminal.say()
    explained = enumerate(culprits[:CULPRITS_EXPLAINED], 1)
    terminal.say(*(f"  {rank}. {each.reason}" for rank, each in explained))


def _place(culprit: Culprit) -> tuple[str, str]:
    nodes, ops = culprit.nodes, culprit.ops
    if not nodes:
        return "(input)", ", ".join(culprit.tensors)
    if len(nodes) <= 3:
        return ", ".join(ops), ", ".join(nodes)
    return f"{ops[0]} … {ops[-1]}", f"{nodes[0]} … {nodes[-1]} ({counted(len(nodes), 'node')})"


def _db(figure: float | None) -> str:
    return "" if figure is None else f"{figure:.1f}"


def _print_rest(count: int) -> None:
    if count > 0:
        terminal.say(f"  … and {count:,} more, which --json lists", style="dim")


def _save_report(comparison: Comparison, path: str) -> None:
    from onnxstep_app.report.document import save_report

    save_report(comparison, path)
    terminal.note(f"Saved the report as {path}.")


def _save_reproducer(comparison: Comparison, folder: str) -> None:
    """The verdict stands even where there is nothing to cut out."""
    if culprit := next((each for each in comparison.culprits if each.nodes), None):
        terminal.note(comparison.save_reproducer(folder, culprit))
    else:
        terminal.note("No node is to blame, so no reproducer was saved.")
