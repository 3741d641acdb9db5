"""`onnxstep extract`: some nodes as a model of their own, in ONNX's test layout."""

import argparse
from pathlib import Path

from onnxstep.present import Section, lines, plain_table
from onnxstep.wording import counted
from onnxstep_app.cli import options, status, terminal

EXAMPLES = """\
  onnxstep extract model.onnx --node conv1 -o case/
  onnxstep extract model.onnx --node conv1 bn1 relu1 -i inputs.npz -o case/
  onnxstep extract model.onnx --node 'loop[3]/body/add' -o case/"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "--node",
        dest="nodes",
        action="extend",
        nargs="+",
        required=True,
        metavar="NAME",
        help="the nodes to keep, by name or address",
    )
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="a new folder")
    options.add_json(parser)
    options.add_running(parser)


def execute(arguments: argparse.Namespace) -> int:
    from onnxstep.comparison import check_folder, extract
    from onnxstep.execution import Run, memory_budget
    from onnxstep_app.cli import loading

    check_folder(folder := Path(arguments.output))
    model = loading.open_model(arguments)
    scenario = loading.scenario_of(loading.open_inputs(model, arguments), arguments)
    found = extract(Run(model, scenario, memory_budget(arguments.memory)), arguments.nodes, folder)
    if arguments.json:
        names = {"nodes": found.nodes, "inputs": found.inputs, "outputs": found.outputs}
        terminal.print_json({**names, "summary": found.checked, "saved": arguments.output})
    else:
        saved = f"Saved {counted(len(found.nodes), 'node')} to '{folder}'. {found.checked}"
        ends = {"input": found.inputs, "output": found.outputs}
        rows = [(f"{k}_{i}", name) for k, each in ends.items() for i, name in enumerate(each)]
        terminal.show([Section("", lines(saved), plain_table(rows, "text", "name"))])
    return status.FINE
