"""`onnxstep precision`: finds what float16 or bfloat16 breaks, and fixes it."""

from __future__ import annotations

import argparse
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from onnxstep_app.cli import calls, options, status, terminal
from onnxstep_app.cli.progress import Progress

if TYPE_CHECKING:
    from onnxstep.experiments import Goal

EXAMPLES = """\
  onnxstep precision model.onnx --to fp16 -i inputs.npz
  onnxstep precision model.onnx --to fp16 -i inputs.npz -o mixed.onnx
  onnxstep precision model.onnx --to bf16 --samples inputs/ --min-sqnr 30
  onnxstep precision model.onnx --to fp16 --override op:Softmax=fp32"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add("--to", choices=("fp16", "bf16"), default="fp16", help="the type to try (default: fp16)")
    add("--min-sqnr", type=float, metavar="DB", help="the same as --target for sqnr")
    options.add_mask(parser)
    add("--samples", metavar="DIR", help="a folder of input sets, all of which must reach it")
    trials = "the sets of nodes that the search may try (default: 300)"
    add("--max-trials", type=options.whole_number(1), metavar="N", help=trials)
    add("-o", "--output", metavar="FILE", help="write the mixed model, and check it")
    options.add_override(parser)
    options.add_json(parser)
    options.add_goal(parser, " (default: 40 for sqnr)")
    calls.add_calls(parser)
    options.add_running(parser)


def execute(arguments: argparse.Namespace) -> int:
    from onnxstep.present.study import findings, fix_sections
    from onnxstep.repairs import MAX_TRIALS, Converter, MixedPrecisionFinder, as_json, write_mixed
    from onnxstep_app.cli import loading

    model = loading.open_model(arguments)
    policy = loading.policy_of(arguments.to, arguments.overrides)
    loading.check_targets(arguments.output)
    settings = {"goal": _goal(arguments), "mask": arguments.mask, "memory": arguments.memory}
    (names, scenarios), written, converter = loading.open_samples(model, arguments), None, None
    shows_call = arguments.output is None and arguments.to == "fp16" and not arguments.json
    with ExitStack() as stack:
        with Progress("Studying") as progress:
            finder = MixedPrecisionFinder(
                model, scenarios, policy, **settings, names=names, progress=progress
            )
            if shows_call and not finder.narrowed(progress).is_met:
                converter = stack.enter_context(closing(Converter(finder, arguments.memory)))
            rescue = finder.rescue(progress, arguments.max_trials or MAX_TRIALS)
            converting = converter.begin(rescue) if converter else None
            explanation = finder.explain(progress)
        if not arguments.json:
            terminal.show(findings(explanation))
        with Progress("Fixing") as progress:
            call = converting(progress) if converting else None
            if arguments.output is not None:
                written = write_mixed(finder, rescue, arguments.output, progress)
    if arguments.json:
        terminal.print_json(as_json(model, explanation, rescue, written))
    elif explanation.is_degraded or written:
        terminal.say("")
        terminal.show(fix_sections(rescue, written, call))
    return status.CHECK_FAILED if explanation.is_degraded else status.FINE


def _goal(arguments: argparse.Namespace) -> Goal:
    from onnxstep.errors import Error
    from onnxstep.experiments import goal_of

    target = arguments.target
    if arguments.min_sqnr is not None:
        if target is not None or arguments.metric not in (None, "sqnr"):
            raise Error("--min-sqnr is the target of the metric sqnr. Give only --target.")
        target = arguments.min_sqnr
    return goal_of(arguments.metric, target, arguments.focus, needs_target=True)
