"""What float16 and bfloat16 do to real models, and what the search for a rescue costs.

The search is counted in forward runs, which don't depend on the machine. Beside it stand two fixed
rules: the `mixed` policy, and keeping every normalisation with every node that overflows.
"""

import tempfile
from pathlib import Path

import onnxstep
from benchmarks import zoo
from benchmarks.reporting import print_table
from onnxstep.execution.precision import Policy
from onnxstep.execution.precision.assignment import Assignment
from onnxstep.execution.scenario import Scenario
from onnxstep.repairs.float16.mixed_precision import MixedPrecisionFinder
from onnxstep.repairs.float16.writing import write_mixed
from onnxstep.wording import decibels

CASES = [("t5", "fp16"), ("t5", "bf16"), ("minilm", "fp16")]


def _rule(finder: MixedPrecisionFinder, policy: Policy) -> str:
    """Return how many steps a policy leaves in float32, and what the outputs then reach."""
    leaves = Assignment(finder.model, policy).leaves()
    wide = sum(types.node_type(node).itemsize > 2 for types, node in leaves)
    return f"{wide}: {decibels(finder.samples[0].score(finder.model, policy, lambda: None).db)}"


def _row(name: str, precision: str) -> list[object]:
    model, policy = onnxstep.load(zoo.path(name)), Policy(precision)
    finder = MixedPrecisionFinder(
        model, [Scenario(onnxstep.Session(model, zoo.inputs(name)).inputs)], policy
    )
    found, rescue = finder.explain(), finder.rescue()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        file = write_mixed(finder, rescue, Path(folder, "mixed.onnx"))
    norms = [node.name for node in model.graph.steps if "norm" in node.name.lower()]
    by_hand = policy.keeping([*norms, *(each.node for each in found.overflows)])
    return [
        f"{name}, {precision}",
        rescue.nodes,
        decibels(found.metric.db),
        f"{len(rescue.keep)}: {decibels(file.metric.db)}",
        rescue.runs,
        f"{file.size / (file.original_size or 1):.0%}",
        "" if file.onnxruntime is None else decibels(file.onnxruntime.db),
        _rule(finder, by_hand),
        _rule(finder, Policy("mixed")) if precision == "fp16" else "",
    ]


def main() -> None:
    columns = ["Model", "Steps", "All narrow", "Search", "Runs", "File", "In onnxruntime"]
    rows = [_row(*case) for case in CASES]
    print_table("Nodes in float32, and SQNR", [*columns, "Norms and overflows", "`mixed`"], rows)


if __name__ == "__main__":
    main()
