"""`onnxstep repair`: writes a copy that reaches the target, at the least cost."""

import argparse

from onnxstep_app.cli import calls, options, status, terminal
from onnxstep_app.cli.progress import Progress

EXAMPLES = """\
  onnxstep repair model.onnx --against int8.onnx -i inputs.npz --target 35 -o repaired.onnx
  onnxstep repair model.onnx --against int8.onnx --samples inputs/ --metric top1 --target 0.99 \\
      --max-size 30MB -o repaired.onnx"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add("--against", required=True, metavar="COPY", help="its quantised or converted copy")
    add("-o", "--output", metavar="FILE", help="where to write the repaired copy")
    add("--max-size", metavar="SIZE", help="the most that the file may take, such as 30MB")
    add("--samples", metavar="DIR", help="a folder of input sets, a third of which are held out")
    options.add_mask(parser)
    add("--mapping", metavar="FILE", help="JSON that pairs our tensors' names with the copy's")
    options.add_json(parser)
    options.add_goal(parser, " (default: 40 for sqnr)")
    options.add_running(parser)
    calls.add_calls(parser)


def execute(arguments: argparse.Namespace) -> int:
    from onnxstep.experiments import goal_of
    from onnxstep.present.repair import sections
    from onnxstep.repairs import Repairer, load_copy
    from onnxstep.tensors import parse_size
    from onnxstep_app.cli import loading

    goal = goal_of(arguments.metric, arguments.target, arguments.focus, needs_target=True)
    settings = {name: getattr(arguments, name) for name in ("mask", "mapping", "memory")}
    settings["max_size"] = None if arguments.max_size is None else parse_size(arguments.max_size)
    model, copy = loading.open_model(arguments), load_copy(arguments.against)
    loading.check_targets(arguments.output)
    names, scenarios = loading.open_samples(model, arguments)
    with Progress("Repairing") as progress:
        repairer = Repairer(model, copy, scenarios, names, goal, progress, **settings)
        found = repairer.write(repairer.search(), arguments.output)
    if arguments.json:
        terminal.print_json(found.to_dict())
    else:
        terminal.show(sections(found))
    return status.FINE if found.reached else status.CHECK_FAILED
