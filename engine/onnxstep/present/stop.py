"""Where a command left a run."""

from onnxstep.debug.stop import Stop
from onnxstep.present.blocks import Line, Section


def gist(stop: Stop) -> list[Section]:
    details = [f"Breakpoint: {stop.breakpoint}"] if stop.breakpoint else []
    if node := stop.node:
        details.append(f"{', '.join(node.outputs)} = {node.op}({', '.join(node.inputs)})")
    return [Section(lines=[Line(f"Step {stop.step:,}: {stop.message}", "title", details)])]
