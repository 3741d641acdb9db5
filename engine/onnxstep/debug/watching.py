"""Works out a watch at a place in a run."""

from onnxstep.debug.cursor import Cursor
from onnxstep.debug.expressions import Expression, Subject
from onnxstep.tensors.values import Value


def evaluate_at(cursor: Cursor, watch: Expression) -> Value:
    about = Subject(lookup=cursor.read)
    if (tick := cursor.last_tick()) is not None:
        call, node = cursor.run.history.address(tick)
        name, value = next(zip(node.outputs, cursor.run.made(tick), strict=True), ("", None))
        about = Subject(
            value, name, node=node, iteration=call.innermost_iteration, lookup=cursor.read
        )
    return watch.evaluate(about)
