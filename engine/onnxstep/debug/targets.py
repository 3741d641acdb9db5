"""Where commands that name a node or a scope are headed."""

from onnxstep.debug.cursor import Cursor
from onnxstep.errors import Error, suggestion
from onnxstep.execution.address import DONE, Location, Order
from onnxstep.model.scopes import Scope, scope_tree


def is_behind(cursor: Cursor, location: Location) -> bool:
    """Say whether every execution of a node lies behind the cursor."""
    order: Order = ()
    for hop in location.hops:
        if hop.iteration is None:
            order += (hop.position, DONE)
            break
        order += (hop.position, hop.iteration)
    else:
        order += (location.graph.positions[location.graph.by_name[location.name]], DONE)
    return cursor.position > 0 and cursor.run.history.order(cursor.position - 1) >= order


def scope_end(cursor: Cursor, text: str) -> Order:
    """Return when the next scope of that name, such as "layer.3", runs its last node."""
    passed, known = cursor.run.steps_passed(cursor.position), []
    for call in cursor.call.outwards():
        scopes = list(scope_tree(call.graph).root.walk())
        known += ["/".join(scope.path) for scope in scopes]
        ends = [
            max(call.graph.positions[node] for inner in scope.walk() for node in inner.nodes)
            for scope in scopes
            if _holds_name(scope, text) and not (scope.parent and _holds_name(scope.parent, text))
        ]
        if ahead := [end for end in ends if end >= passed]:
            return (*call.order, min(ahead), DONE)
        if ends and call.parent is None:
            raise Error(f"The scope '{text}' has already run.")
        passed = call.position
    raise Error(f"There is no scope '{text}' ahead.{suggestion(text, known)}")


def _holds_name(scope: Scope, text: str) -> bool:
    """Exporters differ on where a level ends, so "layer.3" also names "encoder.layer.3"."""
    path = f"/{'/'.join(scope.path)}/"
    return any(f"{start}{text.strip('/')}/" in path for start in "/.")
