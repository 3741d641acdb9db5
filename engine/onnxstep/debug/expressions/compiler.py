"""Turns a syntax tree into nested closures, refusing every construct that isn't listed here."""

import ast
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from onnxstep.debug.expressions import limits, operators
from onnxstep.debug.expressions.functions import (
    ATTRIBUTES,
    FUNCTIONS,
    METHODS,
    NUMBER_TYPES,
    Function,
)
from onnxstep.debug.expressions.limits import CostError, ExpressionError
from onnxstep.debug.expressions.names import CONSTANTS, PLACE_NAMES, TEXT_NAMES, VALUE_NAMES, Scope
from onnxstep.debug.expressions.operators import combine, is_mask, is_true
from onnxstep.errors import Error, suggestion

Step = Callable[[Scope], Any]
T = TypeVar("T")

# What evaluating raises when an expression doesn't fit its subject, as `shape[-1]` and a scalar.
MISFITS = (Error, ArithmeticError, LookupError, TypeError, ValueError, RuntimeError)
_NUMPY = ("np", "numpy")
_NAMES = VALUE_NAMES | PLACE_NAMES


class Compiler(ast.NodeVisitor):
    """Each `visit_` method returns the step that evaluates its kind of syntax."""

    def __init__(self) -> None:
        self.reads_value = False
        self.tensor_names: list[str] = []
        self._parts = 0
        self._depth = 0

    def visit(self, node: ast.AST) -> Step:
        self._parts += 1
        self._depth += 1
        if self._parts > limits.MAX_PARTS or self._depth > limits.MAX_DEPTH:
            raise CostError("The expression is too long or too deeply nested. Split it up.")
        step: Step = super().visit(node)
        self._depth -= 1
        return step

    def generic_visit(self, node: ast.AST) -> Step:
        raise ExpressionError(
            f"'{_source(node)}' isn't allowed. Use names, numbers, text, lists, arithmetic, "
            "comparisons, indexing and NumPy's common functions."
        )

    def visit_Constant(self, node: ast.Constant) -> Step:
        value = node.value
        if isinstance(value, bytes | complex):
            return self.generic_visit(node)
        if isinstance(value, int):
            limits.check_integer_bits(value.bit_length())
        return lambda _: value

    def visit_Name(self, node: ast.Name) -> Step:
        name = node.id
        if name in CONSTANTS:
            return lambda _: CONSTANTS[name]
        if name in NUMBER_TYPES:
            return lambda _: name
        if name == "t":
            raise ExpressionError('Give t the name of a tensor, as in t["name"].')
        if name in FUNCTIONS and name not in _NAMES:
            raise ExpressionError(f"{name} is a function. Call it, as in {name}(x).")
        if name not in _NAMES:
            # A capital suggests an operator's name without its quotes.
            hint = "" if name[0].isupper() else suggestion(name, [*_NAMES, *CONSTANTS, "True"])
            hint = hint or f' Write text as "{name}", and a tensor as t["{name}"].'
            raise ExpressionError(f"'{name}' is not a known name.{hint}")
        self.reads_value |= name in VALUE_NAMES
        return _NAMES[name]

    def visit_List(self, node: ast.List) -> Step:
        items = [self.visit(item) for item in node.elts]
        return lambda scope: [item(scope) for item in items]

    def visit_Tuple(self, node: ast.Tuple | ast.Set) -> Step:
        items = [self.visit(item) for item in node.elts]
        return lambda scope: tuple(item(scope) for item in items)

    def visit_Set(self, node: ast.Set) -> Step:
        return self.visit_Tuple(node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Step:
        apply, operand = operators.UNARY[type(node.op)], self.visit(node.operand)
        return lambda scope: apply(operand(scope))

    def visit_BinOp(self, node: ast.BinOp) -> Step:
        left, right = self.visit(node.left), self.visit(node.right)
        if _is_text(node.left) or _is_text(node.right):
            raise ExpressionError("Text can be compared and searched, but not computed with.")
        if (apply := operators.BINARY.get(type(node.op))) is None:
            return self.generic_visit(node)
        return lambda scope: apply(left(scope), right(scope))

    def visit_BoolOp(self, node: ast.BoolOp) -> Step:
        operands = [self.visit(operand) for operand in node.values]
        return _all_of(operands) if isinstance(node.op, ast.And) else _any_of(operands)

    def visit_Compare(self, node: ast.Compare) -> Step:
        sides = [node.left, *node.comparators]
        steps = [self.visit(side) for side in sides]
        links = []
        for place, op in enumerate(node.ops):
            _check_comparison(sides[place], op, sides[place + 1])
            links.append(_link(operators.COMPARISONS[type(op)], *steps[place : place + 2]))
        if len(links) == 1:
            return links[0]
        # A chain evaluates its inner sides twice, which nesting would make exponential.
        if any(isinstance(part, ast.Compare) for side in sides[1:-1] for part in ast.walk(side)):
            raise ExpressionError("Chained comparisons can't be nested. Join them with 'and'.")
        return _all_of(links)

    def visit_IfExp(self, node: ast.IfExp) -> Step:
        test, body, other = self.visit(node.test), self.visit(node.body), self.visit(node.orelse)

        def choose(scope: Scope) -> Any:
            if is_mask(chosen := test(scope)) and chosen.size != 1:
                raise ExpressionError("'if' needs one truth. For each element, use where(c, a, b).")
            return body(scope) if is_true(chosen) else other(scope)

        return choose

    def visit_Subscript(self, node: ast.Subscript) -> Step:
        if isinstance(node.value, ast.Name) and node.value.id == "t":
            if not (isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str)):
                raise ExpressionError('Give t the name of a tensor in quotes, as in t["name"].')
            name = node.slice.value
            self.tensor_names.append(name)
            return lambda scope: scope.subject.lookup(name)
        return _link(operators.subscript, self.visit(node.value), self.visit(node.slice))

    def visit_Slice(self, node: ast.Slice) -> Step:
        bounds = (node.lower, node.upper, node.step)
        parts = [self.visit(bound or ast.Constant(None)) for bound in bounds]
        return lambda scope: slice(*(part(scope) for part in parts))

    def visit_Attribute(self, node: ast.Attribute) -> Step:
        if _is_numpy(node.value):
            known = {**CONSTANTS, **{name: name for name in NUMBER_TYPES}, "newaxis": None}
            constant = _find(known, node.attr, "constant of NumPy")
            return lambda _: constant
        if node.attr in METHODS:
            raise ExpressionError(f"{node.attr} is a method. Call it, as in x.{node.attr}().")
        read, owner = _find(ATTRIBUTES, node.attr, "attribute"), self.visit(node.value)
        return lambda scope: read(owner(scope))

    def visit_Call(self, node: ast.Call) -> Step:
        name, function, arguments = self._callee(node)
        positional, named = _bind(name, function, arguments, node.keywords)
        steps = [self.visit(argument) for argument in positional]
        options = {option: self.visit(argument) for option, argument in named.items()}
        return lambda scope: function.apply(
            *[step(scope) for step in steps],
            **{option: step(scope) for option, step in options.items()},
        )

    def _callee(self, node: ast.Call) -> tuple[str, Function, list[ast.expr]]:
        match node.func:
            case ast.Name("min" | "max" as name) if len(node.args) > 1:
                # Python and NumPy disagree on what a second argument means.
                raise ExpressionError(f"Write {name}imum(a, b), or {name}(x, axis=0).")
            case ast.Name(name):
                return name, _find(FUNCTIONS, name, "function"), node.args
            case ast.Attribute(owner, name) if _is_numpy(owner):
                return name, _find(FUNCTIONS, name, "function"), node.args
            case ast.Attribute(ast.Attribute(owner, "linalg"), "norm") if _is_numpy(owner):
                if len(node.args) == 1 and not node.keywords:
                    return "norm", FUNCTIONS["norm"], node.args
                raise ExpressionError("For the L2 norm along an axis, write norm(x, axis=0).")
            case ast.Attribute(owner, name):
                return name, _find(METHODS, name, "method"), [owner, *node.args]
        raise ExpressionError("Only a function or a method can be called, by its name.")


def _bind(
    name: str, function: Function, arguments: list[ast.expr], keywords: list[ast.keyword]
) -> tuple[list[ast.expr], dict[str, ast.expr]]:
    """Split a call's arguments into the required ones and the options by name."""
    if function.takes_shape and arguments and len(arguments) != 2:
        arguments = [arguments[0], ast.Tuple(arguments[1:])]
    least, most = function.required, function.required + len(function.options)
    if not least <= len(arguments) <= most:
        amount = "few" if len(arguments) < least else "many"
        raise ExpressionError(f"{name} was given too {amount} arguments.")
    named = dict(zip(function.options, arguments[least:], strict=False))
    for keyword in keywords:
        if keyword.arg not in function.options or keyword.arg in named:
            takes = ", ".join(function.options) or "none"
            raise ExpressionError(
                f"{name} can't take '{keyword.arg or '**'}' here. Its options are: {takes}."
            )
        named[keyword.arg] = keyword.value
    return arguments[:least], named


def _link(apply: operators.Binary, left: Step, right: Step) -> Step:
    return lambda scope: apply(left(scope), right(scope))


def _all_of(operands: list[Step]) -> Step:
    def run(scope: Scope) -> Any:
        result: Any = True
        for operand in operands:
            value = operand(scope)
            if is_mask(value):
                result = combine(np.logical_and, result, value)
            elif not is_true(value):
                return np.zeros_like(result) if is_mask(result) else False
        return result

    return run


def _any_of(operands: list[Step]) -> Step:
    """An operand that doesn't fit is passed over: `shape[-1] == 0 or has_nan` sees a scalar NaN."""

    def run(scope: Scope) -> Any:
        result: Any = False
        misfit = None
        for operand in operands:
            try:
                value = operand(scope)
            except CostError:
                raise
            except MISFITS as error:
                misfit = error
                continue
            if is_mask(value):
                result = combine(np.logical_or, result, value)
            elif is_true(value):
                return np.ones_like(result) if is_mask(result) else True
        if misfit is not None and not is_true(result):
            raise misfit
        return result

    return run


def _check_comparison(left: ast.expr, op: ast.cmpop, right: ast.expr) -> None:
    """Refuse now what could never hold, since a condition that misfits is silently false."""
    if type(op) not in operators.COMPARISONS:
        raise ExpressionError("Compare with == or !=, not with 'is'.")
    for one, other in ((left, right), (right, left)):
        if _is_text(one) and _is_number(other):
            raise ExpressionError(f"{_source(one)} is text, but {_source(other)} is a number.")
        if _source(one) in ("nan", "np.nan"):
            raise ExpressionError("Nothing equals NaN, not even NaN. Use has_nan or isnan(x).")


def _is_text(node: ast.expr) -> bool:
    if isinstance(node, ast.Name):
        return node.id in TEXT_NAMES
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _is_number(node: ast.expr) -> bool:
    if isinstance(node, ast.Name):
        return node.id in _NAMES and node.id not in {*TEXT_NAMES, "x"}
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float)


def _is_numpy(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and node.id in _NUMPY


def _find(known: Mapping[str, T], name: str, kind: str) -> T:
    if name not in known:
        raise ExpressionError(f"'{name}' is not an allowed {kind}.{suggestion(name, known)}")
    return known[name]


def _source(node: ast.AST) -> str:
    text = ast.unparse(node)
    return text if len(text) <= 40 else f"{text[:39]}…"
