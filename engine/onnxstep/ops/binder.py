"""Joins a node to its kernel: checks it once, then calls it with as little work as possible."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from onnx import defs

from onnxstep.errors import KernelError, suggestion
from onnxstep.model.bodies import function_body, has_schema_body, schema_body
from onnxstep.model.graph import AttributeRef, Graph, Model, Node, Weight
from onnxstep.model.program import Driver
from onnxstep.model.schemas import attribute_defaults, schema_of
from onnxstep.ops.invoke import Invoke, Outputs
from onnxstep.ops.registry import Kernel, all_kernels, find_kernel, kernels_for
from onnxstep.ops.typing_rules import InputTypes, Typing, typing_for
from onnxstep.tensors.constants import mark_constant, prepared
from onnxstep.tensors.dtypes import FLOAT32, STRING, convert, widen
from onnxstep.tensors.sequences import sealed
from onnxstep.tensors.values import Tensor, Value, tensors_in

# Takes the node's inputs, and a random generator if the node draws numbers.
Bound = Callable[[Sequence[Value], np.random.RandomState | None], Outputs | Invoke]

_DTYPE = attrgetter("dtype")
_PLAIN = frozenset((int, str))
_SUPPLIED = ("output_count", "opset", "rng")
_OPTIONAL = defs.OpSchema.FormalParameterOption.Optional
_NEVER_MATTERS = "consumed_inputs"  # opset 1's hint for reusing buffers


def bind(model: Model, node: Node, untyped: int | None = None) -> Bound:
    """Return what runs a node, or raise KernelError to say why nothing can.

    The input at `untyped` needn't have the type of the others.
    """
    if node.fault:
        raise KernelError(node.fault)
    if isinstance(node, Driver):
        return lambda inputs, rng: node.start(inputs)
    if body := function_body(model, node):
        return lambda inputs, rng: _call_function(node, body, inputs)
    if kernel := find_kernel(node.domain, node.op, node.opset):
        return _bind_kernel(model, node, kernel, untyped)
    if has_schema_body(node):
        return lambda inputs, rng: _call_function(node, schema_body(node, inputs), inputs)
    raise KernelError(why_unknown(node))


def _bind_kernel(model: Model, node: Node, kernel: Kernel, untyped: int | None) -> Bound:
    """Most nodes are like an earlier one, and share its binding."""
    # Floats are left out because 0.0 equals -0.0, and 1.0 equals 1.
    firsts = (v[0] if type(v) is tuple and v else v for v in node.attributes.values())
    if isinstance(kernel.function, type) or not _PLAIN.issuperset(map(type, firsts)):
        return _BoundKernel(node, kernel, untyped).run
    named = tuple(map(bool, node.outputs))
    key = (kernel, untyped, node.opset, len(node.inputs), named, *node.attributes.items())
    shared: dict[Hashable, Bound] = model.derived.setdefault(_BoundKernel, {})
    if key not in shared:
        shared[key] = _BoundKernel(node, kernel, untyped).run
    return shared[key]


def is_known(model: Model, node: Node) -> bool:
    """Say whether we have any way to run a node's operator."""
    found = model.function_of(node) or find_kernel(node.domain, node.op, node.opset)
    return bool(found) or has_schema_body(node) or isinstance(node, Driver)


def takes_rng(node: Node) -> bool:
    """Say whether a node's kernel may draw random numbers."""
    kernel = find_kernel(node.domain, node.op, node.opset)
    return kernel is not None and "rng" in kernel.keywords


def why_unknown(node: Node) -> str:
    if node.domain == "com.microsoft.nchwc":
        return (
            "onnxruntime wrote it in a layout that depends on the CPU, and that the file doesn't "
            "record. Optimise the model again with ORT_ENABLE_EXTENDED"
        )
    if later := kernels_for(node.domain, node.op):
        since = min(kernel.since for kernel in later)
        return f"{node.op} is unknown at opset {node.opset}: it was added in opset {since}"
    where = f" of domain '{node.domain}'" if node.domain else ""
    near = suggestion(node.op, {k.op for k in all_kernels() if k.domain == node.domain})
    state = f"unknown.{near}" if schema_of(node) is None else "not implemented in onnxstep."
    return (
        f"the operator '{node.op}'{where} is {state} Register a kernel for it with "
        "--plugin or onnxstep.op, or supply its output in the debugger"
    )


def _call_function(node: Node, body: Graph | None, inputs: Sequence[Value]) -> Invoke:
    if body is None:
        raise KernelError(f"ONNX's definition of {node.op} doesn't cover these inputs")
    if len(inputs) > len(body.inputs):
        raise KernelError(f"it has {len(inputs)} inputs, but its function takes {len(body.inputs)}")
    return Invoke(node.op, body, [*inputs, *[None] * (len(body.inputs) - len(inputs))], tuple)


class _BoundKernel:
    __slots__ = ("function", "kernel", "moved", "node", "typings", "untyped")

    def __init__(self, node: Node, kernel: Kernel, untyped: int | None) -> None:
        self.node, self.kernel, self.untyped = node, kernel, untyped
        self.typings: dict[InputTypes, Typing] = {}
        given = {**attribute_defaults(node), **node.attributes}
        self.moved = _moved_inputs(kernel, given)
        attributes = _keywords(node, kernel, given)
        _check_inputs(node, kernel, self.moved)
        self.function: Callable[..., Any] = kernel.function
        if isinstance(kernel.function, type):
            self.function = kernel.function(**attributes)
        elif attributes:
            self.function = partial(kernel.function, **attributes)

    def run(self, inputs: Sequence[Value], rng: np.random.RandomState | None) -> Outputs | Invoke:
        try:
            typing = self.typings[tuple(map(_DTYPE, inputs))]
        except (KeyError, AttributeError):  # new types, or an input that is no tensor
            typing = self._typing(inputs)
        if typing.widens:
            inputs = [prepared(widen, x) if isinstance(x, np.ndarray) else x for x in inputs]
        if self.moved:
            inputs = [*inputs, *[None] * (max(self.moved) + 1 - len(inputs))]
            for position, value in self.moved.items():
                inputs[position] = value
        result = self.function(*inputs) if rng is None else self.function(*inputs, rng=rng)
        if type(result) is np.ndarray and result.dtype in typing.unconverted:
            result.setflags(write=False)
            return (result,)
        return _finish(result, typing)

    def _typing(self, inputs: Sequence[Value]) -> Typing:
        node, dtypes = self.node, tuple([getattr(value, "dtype", None) for value in inputs])
        typed = tuple(None if i == self.untyped else x for i, x in enumerate(dtypes))
        self.typings[dtypes] = typing = typing_for(
            node.domain, node.op, node.opset, self.kernel.widen, typed, len(node.outputs)
        )
        return typing


def _finish(result: Any, typing: Typing) -> Outputs | Invoke:
    if isinstance(result, Invoke):
        then = result.then
        return result._replace(then=lambda results: _finish(then(results), typing))
    values = result if isinstance(result, tuple) else (result,)
    pairs = zip(values, typing.outputs, strict=False)  # a node may take only the first outputs
    return tuple([_stored(value, dtype, typing) for value, dtype in pairs])


def _stored(value: Value, dtype: np.dtype[Any] | None, typing: Typing) -> Value:
    """Return a result in its storage type, read-only."""
    if isinstance(value, list):
        return sealed(value)
    if value is None or isinstance(value, dict):
        for tensor in tensors_in(value):
            tensor.setflags(write=False)
        return value
    tensor = np.asarray(value)  # 0-d arithmetic gives NumPy scalars
    if tensor.dtype.kind in "UT":
        tensor = tensor.astype(STRING)
    elif dtype is not None:
        tensor = convert(tensor, dtype)
    elif typing.floats is not None and tensor.dtype == FLOAT32:
        tensor = convert(tensor, typing.floats)
    tensor.setflags(write=False)
    return tensor


def _moved_inputs(kernel: Kernel, given: dict[str, Any]) -> dict[int, Tensor]:
    """Take out of `given` the attributes that the kernel reads as inputs, by position."""
    moved = {}
    for attribute, parameter in kernel.moved.items():
        if attribute in given:
            value = given.pop(attribute)
            first = value[0] if isinstance(value, tuple) and value else value
            tensor = np.array(value, np.float32 if isinstance(first, float) else np.int64)
            moved[list(kernel.parameters).index(parameter)] = mark_constant(tensor)
    return moved


def _keywords(node: Node, kernel: Kernel, given: dict[str, Any]) -> dict[str, Any]:
    keywords: dict[str, Any] = {}
    takes_any = any(p.kind == p.VAR_KEYWORD for p in kernel.parameters.values())
    for name, value in given.items():
        if name in kernel.ignores or name == _NEVER_MATTERS:
            continue
        if name == "seed" and "rng" in kernel.keywords:
            continue  # the executor seeds `rng` with it
        if name not in kernel.keywords and not takes_any:
            raise KernelError(f"the attribute '{name}' is not supported for {node.op}")
        keywords[name] = _attribute_value(kernel, name, value)
    for name, value in (("output_count", _output_count(node)), ("opset", node.opset)):
        if name in kernel.keywords:
            keywords[name] = value
    for name, parameter in kernel.keywords.items():
        if parameter.default is parameter.empty and name not in (*keywords, *_SUPPLIED):
            raise KernelError(f"the attribute '{name}' is required, but missing")
    return keywords


def _output_count(node: Node) -> int:
    """Count the outputs. An optional one at the end with no name is the same as none."""
    schema, count = schema_of(node), len(node.outputs)
    if schema and schema.outputs and schema.outputs[-1].option == _OPTIONAL:
        while count > 1 and not node.outputs[count - 1]:
            count -= 1
    return count


def _attribute_value(kernel: Kernel, name: str, value: Any) -> Any:
    if isinstance(value, AttributeRef):
        raise KernelError(f"the attribute '{name}' refers to '{value.name}' outside a function")
    if name in kernel.choices and value not in kernel.choices[name]:
        known = ", ".join(repr(each) for each in kernel.choices[name] if each is not None)
        raise KernelError(f"{name}={value!r} is not supported; it can be {known}")
    if isinstance(value, tuple) and value and isinstance(value[0], Weight):
        return tuple(each.load() for each in value)
    return value.load() if isinstance(value, Weight) else value


def _check_inputs(node: Node, kernel: Kernel, moved: dict[int, Tensor]) -> None:
    parameters = kernel.positional
    variadic = bool(parameters) and parameters[-1].kind == parameters[-1].VAR_POSITIONAL
    if not variadic and len(node.inputs) > len(parameters):
        raise KernelError(f"it has {len(node.inputs)} inputs, but takes at most {len(parameters)}")
    for position, parameter in enumerate(parameters[:-1] if variadic else parameters):
        absent = position >= len(node.inputs) and position not in moved
        if absent and parameter.default is parameter.empty:
            raise KernelError(f"its input '{parameter.name}' is required, but missing")
