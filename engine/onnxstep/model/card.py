"""A model's summary as plain data, for the model card and `info`."""

from collections import Counter
from dataclasses import dataclass

from onnxstep.model.graph import Function, Model, ValueType, Weight
from onnxstep.model.program import MAIN, parts_of
from onnxstep.tensors import dtypes
from onnxstep.tensors.proto import stored_size
from onnxstep.tensors.values import dtype_name


@dataclass(frozen=True, slots=True)
class Port:
    """An input or output, as declared."""

    name: str
    type: str  # in words, such as "float32 batch×3×224×224"
    kind: str
    dtype: str | None
    shape: tuple[int | str | None, ...] | None


@dataclass(frozen=True, slots=True)
class FunctionSummary:
    name: str  # as it appears among the operators
    nodes: int
    calls: int


@dataclass(frozen=True, slots=True)
class Card:
    """Counts take in subgraphs, and each function's body once. `dataclasses.asdict` gives JSON."""

    name: str
    path: str | None
    file_bytes: int | None  # with external data; None if the model isn't from a file
    external_files: int
    producer: str
    ir_version: int
    opsets: dict[str, int]
    domain: str
    version: int
    doc: str
    metadata: dict[str, str]
    inputs: tuple[Port, ...]  # those that must be given
    outputs: tuple[Port, ...]
    parameters: int  # the elements of all initializers and Constants
    parameter_bytes: int  # as stored densely. Strings aren't counted.
    parameters_by_dtype: dict[str, int]  # most first
    nodes: int  # Constants included
    steps: int  # in the main graph
    subgraphs: int
    operators: dict[str, int]  # most used first
    functions: tuple[FunctionSummary, ...]


def model_card(model: Model) -> Card:
    """Summarise a model without reading its weights."""
    model = parts_of(model)[MAIN]
    main = model.graph
    graphs = [*main.walk(), *(each for f in model.functions.values() for each in f.body.walk())]
    nodes = [node for graph in graphs for node in graph.nodes]
    weights = [weight for graph in graphs for weight in graph.weights.values()]
    files = [file for file in model.storage.files if file.exists] if model.storage else []
    calls = Counter(map(model.function_of, nodes))
    return Card(
        name=model.name,
        path=str(model.path) if model.path else None,
        file_bytes=sum(file.size for file in files) if files else None,
        external_files=len(model.storage.external) if model.storage else 0,
        producer=model.producer,
        ir_version=model.ir_version,
        opsets={domain or "ai.onnx": version for domain, version in model.opsets.items()},
        domain=model.domain,
        version=model.version,
        doc=model.doc or main.doc,
        metadata=dict(model.metadata),
        inputs=tuple(_port(name, main.type_of(name)) for name in main.required_inputs),
        outputs=tuple(_port(name, main.type_of(name)) for name in main.outputs),
        parameters=sum(weight.size for weight in weights),
        parameter_bytes=sum(
            stored_size(each.dtype, each.shape) for each in weights if each.dtype != dtypes.STRING
        ),
        parameters_by_dtype=_sizes_by_dtype(weights),
        nodes=len(nodes),
        steps=len(main.steps),
        subgraphs=len(graphs) - 1 - len(model.functions),
        operators=dict(
            Counter(_qualified(n.domain, n.op, n.overload) for n in nodes).most_common()
        ),
        functions=tuple(_summary(each, calls[each]) for each in model.functions.values()),
    )


def _port(name: str, type_: ValueType) -> Port:
    dtype = None if type_.dtype is None else dtype_name(type_.dtype)
    return Port(name, str(type_), type_.kind, dtype, type_.shape)


def _sizes_by_dtype(weights: list[Weight]) -> dict[str, int]:
    sizes: Counter[str] = Counter()
    for weight in weights:
        sizes[dtype_name(weight.dtype)] += weight.size
    return dict(sizes.most_common())


def _summary(function: Function, calls: int) -> FunctionSummary:
    name = _qualified(function.domain, function.name, function.overload)
    return FunctionSummary(name, sum(len(graph.nodes) for graph in function.body.walk()), calls)


def _qualified(domain: str, op: str, overload: str) -> str:
    return f"{domain}{'.' * bool(domain)}{op}{':' * bool(overload)}{overload}"
