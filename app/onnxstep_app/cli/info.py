"""`onnxstep info`: what a model takes, gives and is made of, and what is wrong with it."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from onnxstep.wording import counted
from onnxstep_app.cli import options, status, terminal
from onnxstep_app.cli.tables import print_rest, print_table

if TYPE_CHECKING:
    from onnxstep.model.card import Card
    from onnxstep.model.graph import Finding

EXAMPLES = """\
  onnxstep info model.onnx
  onnxstep info model.onnx --json
  onnxstep info model.onnx --plugin my_kernels.py"""

MAX_FINDINGS = 50
MAX_TEXT = 100  # characters of a metadata value, which may be a whole vocabulary

_JSON_KEYS = (
    *("inputs", "outputs", "nodes", "operators", "parameters", "parameter_bytes", "file_bytes"),
    *("opsets", "ir_version", "producer", "metadata"),
)
_STYLES: dict[str, terminal.Style | None] = {"error": "red", "warning": "yellow", "note": None}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_json(parser)


def execute(arguments: argparse.Namespace) -> int:
    from onnxstep.execution.findings import model_findings
    from onnxstep.model.card import model_card
    from onnxstep.model.loader import load
    from onnxstep_app.cli.loading import load_plugins

    load_plugins(arguments)
    model = load(arguments.model)
    card = model_card(model)
    findings = sorted(model_findings(model), key=lambda each: list(_STYLES).index(each.severity))
    if arguments.json:
        facts = {key: value for key, value in asdict(card).items() if key in _JSON_KEYS}
        terminal.print_json({**facts, "findings": [asdict(each) for each in findings]})
    else:
        _print_card(card)
        _print_findings(findings)
    return status.FINE


def _print_card(card: Card) -> None:
    terminal.say(card.name or "model", style="bold")
    print_table([], [(label, text) for label, text in _facts(card).items() if text])
    metadata = [(key, _shortened(value)) for key, value in card.metadata.items()]
    functions = [
        (each.name, counted(each.nodes, "node"), counted(each.calls, "call"))
        for each in card.functions
    ]
    sections: list[tuple[str, Sequence[Sequence[object]], str]] = [
        ("Inputs", [(port.name, port.type) for port in card.inputs], ""),
        ("Outputs", [(port.name, port.type) for port in card.outputs], ""),
        ("Operators", list(card.operators.items()), "<>"),
        ("Functions", functions, "<>>"),
        ("Metadata", metadata, ""),
    ]
    for title, rows, align in sections:
        if rows:
            terminal.heading(title)
            print_table([], rows, align)


def _facts(card: Card) -> dict[str, str]:
    from onnxstep.wording import size_text

    external = f", with {counted(card.external_files, 'weight file')}" * bool(card.external_files)
    subgraphs = f", with {counted(card.subgraphs, 'subgraph')}" * bool(card.subgraphs)
    types = ", ".join(card.parameters_by_dtype) or "none"
    return {
        "Size": f"{size_text(card.file_bytes)}{external}" if card.file_bytes else "",
        "Producer": card.producer,
        "IR version": str(card.ir_version),
        "Opsets": ", ".join(f"{domain} {version}" for domain, version in card.opsets.items()),
        "Nodes": f"{card.nodes:,}{subgraphs}",
        "Parameters": f"{card.parameters:,} ({size_text(card.parameter_bytes)}; {types})",
        "About": _shortened(card.doc),
    }


def _print_findings(findings: Sequence[Finding]) -> None:
    terminal.heading("Findings")
    for each in findings[:MAX_FINDINGS]:
        terminal.say(f"  {each.severity}: {each.message}", style=_STYLES[each.severity])
    print_rest(len(findings) - MAX_FINDINGS)
    if not findings:
        terminal.say("  None.")


def _shortened(text: str) -> str:
    line = " ".join(text[: 10 * MAX_TEXT].split())
    return line if len(line) <= MAX_TEXT else f"{line[: MAX_TEXT - 1]}…"
