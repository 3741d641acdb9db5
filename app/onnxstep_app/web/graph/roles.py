"""What each input and output of a loop's body is for. Their names seldom say."""

from itertools import chain, repeat

from onnxstep.model import Graph, Node


def body_roles(caller: Node, body: Graph) -> dict[tuple[str, str], str]:
    """Return the roles by "input" or "output", and name. Other kinds of graph have none."""
    if caller.domain or caller.op not in ("Loop", "Scan"):
        return {}
    if caller.op == "Loop":
        before, after, carried = ["iteration", "condition"], ["condition"], body.inputs[2:]
    else:
        scanned = caller.attributes.get("num_scan_inputs")
        before, after = [], []
        carried = body.inputs[:-scanned] if isinstance(scanned, int) else ()
    inputs = chain(before, ["carried"] * len(carried), repeat("slice"))
    outputs = chain(after, [f"next {name}" for name in carried], repeat("stacked"))
    return {
        **{("input", name): role for name, role in zip(body.inputs, inputs, strict=False)},
        **{("output", name): role for name, role in zip(body.outputs, outputs, strict=False)},
    }
