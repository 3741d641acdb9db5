"""Says why a breakpoint can never stop the run, where the model alone shows that."""

import ast
import re
from collections.abc import Callable, Iterator
from itertools import islice, product
from typing import NamedTuple

from onnx import helper

from onnxstep.debug.expressions import Expression, Subject
from onnxstep.errors import Error, suggestion
from onnxstep.execution.address import Address, Call, graphs, locate_tensor
from onnxstep.model.bodies import bodies_of
from onnxstep.model.graph import Model, Node
from onnxstep.model.program import Driver
from onnxstep.tensors.dtypes import from_onnx
from onnxstep.tensors.values import dtype_name

MOST_PLACES = 200_000  # functions that call each other can stand for any number
_LOOPS = ("Loop", "Scan", "SequenceMap")
_KNOWN_BEFOREHAND = {"op", "node", "name"}
_DTYPE_NAMES = {dtype_name(from_onnx(each)) for each in helper.get_all_tensor_dtypes()}


def places(model: Model, mentioned: str) -> Iterator[Address]:
    """Yield every step, in the first iteration of its loops and in those that a text may mean."""
    iterations = sorted({0, *map(int, re.findall(r"\d{1,18}", mentioned)[:4])})

    def inside(call: Call) -> Iterator[Address]:
        for position, node in enumerate(call.graph.steps):
            yield Address(call, node)
            turns: list[int | None] = [*iterations] if _repeats(node) else [None]
            for (name, body), turn in product(bodies_of(model, node).items(), turns):
                yield from inside(Call(body, call, position, name, turn, turn or 0, call.depth + 1))

    return inside(Call(model.graph))


def is_nowhere(model: Model, mentioned: str, fits: Callable[[Address], bool]) -> bool:
    found = places(model, mentioned)
    return not any(map(fits, islice(found, MOST_PLACES))) and next(found, None) is None


def no_such_op(model: Model, op: str) -> str | None:
    ops = {node.op for _, graph in graphs(model) for node in graph.steps}
    return None if op in ops else f"The model has no {op}.{suggestion(op, ops)}"


def has_no_loop(model: Model) -> bool:
    return not any(_repeats(node) for _, graph in graphs(model) for node in graph.steps)


def _repeats(node: Node) -> bool:
    return node.op in _LOOPS or isinstance(node, Driver)


class _Test(NamedTuple):
    """A part of a condition. `holds` gives None where only a run can tell."""

    holds: Callable[[Subject], bool | None]
    problem: str | None = None  # what is wrong with one of its own parts


class StaticCondition:
    """What can be told of a condition from a node alone."""

    def __init__(self, model: Model, expression: Expression) -> None:
        self._model = model
        self._holds, self.problem = self._test(expression.tree)

    def may_hold(self, address: Address) -> bool:
        node = address.node
        subjects = (Subject(name=name, node=node) for name in node.outputs if name)
        return any(self._holds(each) is not False for each in subjects)

    def _test(self, tree: ast.expr) -> _Test:
        if isinstance(tree, ast.BoolOp):
            parts = [self._test(each) for each in tree.values]
            decisive = isinstance(tree.op, ast.Or)

            def joined(about: Subject) -> bool | None:
                found = {part.holds(about) for part in parts}
                return decisive if decisive in found else None if None in found else not decisive

            return _Test(joined, next((part.problem for part in parts if part.problem), None))
        if problem := self._unreadable(tree) or _no_such_dtype(tree):
            return _Test(lambda _: False, problem)
        names = {each.id for each in ast.walk(tree) if isinstance(each, ast.Name)}
        if not names <= _KNOWN_BEFOREHAND:
            return _Test(lambda _: None)
        return _Test(Expression(ast.unparse(tree)).holds, self._misspelt(tree))

    def _unreadable(self, tree: ast.expr) -> str | None:
        """A part that reads what isn't there is false, unless a choice within it may skip that."""
        inner = list(ast.walk(tree))
        if any(isinstance(each, ast.BoolOp | ast.IfExp) for each in inner):
            return None
        is_counted = any(isinstance(each, ast.Name) and each.id == "iteration" for each in inner)
        if is_counted and has_no_loop(self._model):
            return "The model has no loop."
        for name in Expression(ast.unparse(tree)).tensor_names:
            try:
                locate_tensor(self._model, name)
            except Error as error:
                return str(error)
        return None

    def _misspelt(self, tree: ast.expr) -> str | None:
        subject, texts = _equality(tree)
        nodes = [node for _, graph in graphs(self._model) for node in graph.steps]
        if subject == "op":
            return next(filter(None, (no_such_op(self._model, text) for text in texts)), None)
        kind = "node" if subject == "node" else "tensor that a node makes"
        known = {x for node in nodes for x in ((node.name,) if subject == "node" else node.outputs)}
        unknown = (text for text in texts if text not in known)
        return next((f"No {kind} is named '{x}'.{suggestion(x, known)}" for x in unknown), None)


def _no_such_dtype(tree: ast.expr) -> str | None:
    subject, texts = _equality(tree)
    if subject != "dtype" or not texts or not _DTYPE_NAMES.isdisjoint(texts):
        return None
    return f"No type is named '{texts[0]}'.{suggestion(texts[0], _DTYPE_NAMES)}"


def _equality(tree: ast.expr) -> tuple[str, list[str]]:
    """Return the name and the texts of a test such as `op == "Add"` or `op in ["Add", "Sub"]`."""
    match tree:
        case ast.Compare(ast.Name(name), [ast.Eq()], [ast.Constant(str(text))]) | ast.Compare(
            ast.Constant(str(text)), [ast.Eq()], [ast.Name(name)]
        ):
            return name, [text]
        case ast.Compare(ast.Name(name), [ast.In()], [ast.List(items) | ast.Tuple(items)]):
            return name, [str(each.value) for each in items if isinstance(each, ast.Constant)]
    return "", []
