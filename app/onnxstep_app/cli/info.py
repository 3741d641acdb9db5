"""`onnxstep info`: what a model takes, gives and is made of, and what is wrong with it."""

from __future__ import annotations

import argparse
from dataclasses import asdict

from onnxstep_app.cli import options, status, terminal

EXAMPLES = """\
  onnxstep info model.onnx
  onnxstep info model.onnx --json
  onnxstep info model.onnx --plugin my_kernels.py"""

_JSON_KEYS = (
    *("inputs", "outputs", "nodes", "operators", "parameters", "parameter_bytes", "file_bytes"),
    *("opsets", "ir_version", "producer", "metadata"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_json(parser)


def execute(arguments: argparse.Namespace) -> int:
    from onnxstep.checks import model_findings
    from onnxstep.model import load, model_card
    from onnxstep.present.card import TONES, sections
    from onnxstep_app.cli.loading import load_plugins

    load_plugins(arguments)
    model = load(arguments.model)
    card = model_card(model)
    findings = sorted(model_findings(model), key=lambda each: list(TONES).index(each.severity))
    if arguments.json:
        facts = {key: value for key, value in asdict(card).items() if key in _JSON_KEYS}
        terminal.print_json({**facts, "findings": [asdict(each) for each in findings]})
    else:
        terminal.show(sections(card, findings))
    return status.FINE
