"""Plants one fault in a model, and disguises the result. onnxruntime runs it, not onnxstep."""

from collections import Counter
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, helper, numpy_helper

from benchmarks.variants import Feed

KINDS = ("attribute", "operator", "weight")
LEAST_CHANGE = 2e-4  # of the node's result: twice the tolerance for float32

_INTERCHANGEABLE = [
    ("Add", "Sub", "Mul", "Div"),
    ("Relu", "Sigmoid", "Tanh", "Erf", "LeakyRelu", "Softplus", "Abs", "Neg", "Identity"),
    ("Sqrt", "Exp", "Log", "Reciprocal", "Identity"),
    ("Ceil", "Floor"),
    ("Softmax", "LogSoftmax"),
    ("ReduceMean", "ReduceMax", "ReduceMin"),
    ("MaxPool", "AveragePool"),
    ("GlobalAveragePool", "GlobalMaxPool"),
    ("Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Equal"),
    ("And", "Or"),
    ("Min", "Max"),
]

# Changes a node of a model in place, and says how.
Change = Callable[[ModelProto, NodeProto, np.random.Generator], str]


@dataclass(frozen=True)
class Plant:
    model: ModelProto
    node: str
    how: str
    tensors: Feed  # every result of the faulty model


class Planter:
    """`folder` holds the model's external data, which spares copying it for every fault."""

    def __init__(self, model: ModelProto, feed: Feed, folder: str = "") -> None:
        self._model, self._feed, self._folder = model, feed, folder
        self._healthy = every_tensor(model, feed, folder)
        self.discarded: Counter[str] = Counter()

    def plant(self, seed: int) -> Plant:
        """Draw faults of the seed's kind until one runs, and changes its node and the outputs."""
        rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
        sites = list(_sites(self._model, kind, self._folder))
        while True:
            index, change = sites[rng.integers(len(sites))]
            faulty = deepcopy(self._model)
            node = faulty.graph.node[index]
            how = change(faulty, node, rng)
            try:
                tensors = every_tensor(faulty, self._feed, self._folder)
            except Exception:  # onnxruntime's errors share no other base
                self.discarded["doesn't run"] += 1
                continue
            if self._shows(node, tensors):
                return Plant(faulty, node.name, how, tensors)
            self.discarded["has no effect"] += 1

    def _shows(self, node: NodeProto, tensors: Feed) -> bool:
        own = max(_change(self._healthy[name], tensors[name]) for name in node.output if name)
        outputs = [each.name for each in self._model.graph.output]
        return own > LEAST_CHANGE and any(_change(self._healthy[n], tensors[n]) for n in outputs)


def every_tensor(model: ModelProto, feed: Feed, folder: str) -> Feed:
    import onnxruntime

    outputs = model.graph.output
    kept, present = len(outputs), {each.name for each in outputs}
    steps = [node for node in model.graph.node if node.op_type != "Constant"]
    names = [name for node in steps for name in node.output if name]
    outputs.extend(helper.make_empty_tensor_value_info(n) for n in names if n not in present)
    data = model.SerializeToString()
    del outputs[kept:]
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
    return dict(
        zip(names, onnxruntime.InferenceSession(data, options).run(names, feed), strict=True)
    )


def erased(model: ModelProto, seed: int = 0) -> ModelProto:
    """Return a copy with every inner name a random number, and its nodes in another valid order."""
    rng, result = np.random.default_rng(seed), deepcopy(model)
    graph = result.graph
    outer = {each.name for each in (*graph.input, *graph.output)}
    defined = [*(w.name for w in graph.initializer), *(n for x in graph.node for n in x.output)]
    inner = [name for name in defined if name and name not in outer]
    names = dict(zip(inner, (f"t{n}" for n in rng.permutation(len(inner))), strict=True))
    for weight in graph.initializer:
        weight.name = names.get(weight.name, weight.name)
    nodes = _shuffled(list(model.graph.node), rng)
    del graph.node[:], graph.value_info[:]
    graph.node.extend(nodes)
    for node in graph.node:
        _rename(node, names)
    return result


def _rename(node: NodeProto, names: dict[str, str]) -> None:
    for field in ("name", "doc_string", "metadata_props"):
        node.ClearField(field)
    node.input[:] = [names.get(name, name) for name in node.input]
    node.output[:] = [names.get(name, name) for name in node.output]
    for inner in _inner_nodes(node):
        _rename(inner, names)


def _inner_nodes(node: NodeProto) -> list[NodeProto]:
    return [inner for attribute in node.attribute for inner in attribute.g.node]


def _reads(node: NodeProto) -> set[str]:
    return set(node.input).union(*map(_reads, _inner_nodes(node)))


def _shuffled(nodes: list[NodeProto], rng: np.random.Generator) -> list[NodeProto]:
    makers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    waiting = [{makers[name] for name in _reads(node) if name in makers} for node in nodes]
    readers: dict[int, list[int]] = {}
    for index, needs in enumerate(waiting):
        for maker in needs:
            readers.setdefault(maker, []).append(index)
    ready, order = [index for index, needs in enumerate(waiting) if not needs], []
    while ready:
        order.append(ready.pop(rng.integers(len(ready))))
        for reader in readers.get(order[-1], ()):
            waiting[reader].remove(order[-1])
            if not waiting[reader]:
                ready.append(reader)
    return [nodes[index] for index in order]


def _change(before: np.ndarray, after: np.ndarray) -> float:
    if before.shape != after.shape or (np.isfinite(before) != np.isfinite(after)).any():
        return np.inf
    a, b = (np.nan_to_num(x.astype(np.float64), posinf=0, neginf=0) for x in (before, after))
    return float(np.linalg.norm(a - b) / max(np.linalg.norm(a), 1e-30))


def _sites(model: ModelProto, kind: str, folder: str) -> Iterator[tuple[int, Change]]:
    weights = _weights(model)
    for index, node in enumerate(model.graph.node):
        if node.op_type == "Constant":
            continue
        if kind == "operator" and any(node.op_type in group for group in _INTERCHANGEABLE):
            yield index, _swap_operator
        elif kind == "attribute" and _plain_attributes(node):
            yield index, _change_attribute
        elif kind == "weight" and (slots := [i for i, n in enumerate(node.input) if n in weights]):
            yield index, partial(_change_weight, slots, folder)


def _weights(model: ModelProto) -> dict[str, onnx.TensorProto]:
    constants = [node for node in model.graph.node if node.op_type == "Constant"]
    found = {n.output[0]: n.attribute[0].t for n in constants if n.attribute[0].name == "value"}
    return found | {weight.name: weight for weight in model.graph.initializer}


def _plain_attributes(node: NodeProto) -> list[onnx.AttributeProto]:
    kinds = (onnx.AttributeProto.INT, onnx.AttributeProto.INTS, onnx.AttributeProto.FLOAT)
    fixed = ("to", "group", "kernel_shape")  # no other value of these fits the operands
    return [each for each in node.attribute if each.type in kinds and each.name not in fixed]


def _swap_operator(model: ModelProto, node: NodeProto, rng: np.random.Generator) -> str:
    before = node.op_type
    group = next(group for group in _INTERCHANGEABLE if before in group)
    node.op_type = str(rng.choice([op for op in group if op != before]))
    if before == "LeakyRelu":
        del node.attribute[:]
    return f"{before} became {node.op_type}"


def _change_attribute(model: ModelProto, node: NodeProto, rng: np.random.Generator) -> str:
    choices = _plain_attributes(node)
    attribute = choices[rng.integers(len(choices))]
    before = helper.get_attribute_value(attribute)
    step = int(rng.choice([-1, 1]))
    if attribute.type == onnx.AttributeProto.FLOAT:
        attribute.f *= float(rng.choice([1.01, 2, 1e4]))
    elif attribute.type == onnx.AttributeProto.INT:
        attribute.i += step
    elif attribute.name == "perm":
        attribute.ints[:] = rng.permutation(before).tolist()
    elif attribute.name == "pads" and rng.random() < 0.5:  # moved, which keeps the shape
        attribute.ints[0] += step
        attribute.ints[len(before) // 2] -= step
    elif before:
        attribute.ints[rng.integers(len(before))] += step
    return f"{attribute.name} {before} became {helper.get_attribute_value(attribute)}"


def _change_weight(
    slots: list[int], folder: str, model: ModelProto, node: NodeProto, rng: np.random.Generator
) -> str:
    """The node gets a copy of its own, since others may read the same weight."""
    slot = int(rng.choice(slots))
    weight = deepcopy(_weights(model)[node.input[slot]])  # reading it pulls its data in
    changed, how = _spoilt(numpy_helper.to_array(weight, folder), rng)
    node.input[slot] = "planted"
    model.graph.initializer.append(numpy_helper.from_array(changed, "planted"))
    return f"input {slot}: {how}"


def _spoilt(weight: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, str]:
    x = weight.copy()
    flat, place = x.reshape(-1), slice(start := rng.integers(max(x.size, 1)), start + 1)
    if x.dtype.kind != "f":
        flat[place] = flat[place].astype(np.int64) + rng.choice([-1, 1])
        return x, "one element is one out"
    with np.errstate(all="ignore"):
        match rng.integers(5):
            case 0:
                flat *= 1.001
                return x, "scaled by 1.001"
            case 1:
                flat[place] += 1
                return x, "one element is 1 larger"
            case 2:
                flat += 0.01 * np.abs(flat).mean() * rng.standard_normal(x.size)
                return x, "1% noise"
            case 3:
                return np.roll(x, 1, axis=-1) if x.ndim else x, "rolled by one"
        flat *= 2
    return x, "doubled"
