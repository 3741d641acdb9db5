"""Opening a model. If its graph can be read it opens, and whatever is wrong becomes a finding."""

import os
from collections import ChainMap
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from onnx import ModelProto

from onnxstep.collector import collector_paused
from onnxstep.errors import ModelError
from onnxstep.ledger import note_read
from onnxstep.model.calls import CallLimits, FunctionKey, call_limits, first_calls, function_key
from onnxstep.model.fields import read_metadata, read_opsets, text
from onnxstep.model.graph import Finding, Function, Graph, Model
from onnxstep.model.hub import HubFile, NotOnHubError, is_hub_address
from onnxstep.model.parsing import encode, parse
from onnxstep.model.program import parts_of
from onnxstep.model.reader import Reader
from onnxstep.model.storage import Blob, File, Storage
from onnxstep.model.tensor_reader import TensorReader
from onnxstep.model.unreadable import check_path, too_deep
from onnxstep.model.versions import FIRST_IR_WITH_OPSETS, version_findings
from onnxstep.model.wire import NestingError
from onnxstep.model.zero_sizes import with_zeros_opened
from onnxstep.progress import Progress

ModelSource: TypeAlias = str | os.PathLike[str] | bytes | ModelProto | Model

MAX_FINDINGS = 200


def load(source: ModelSource) -> Model:
    """Open a path, an hf:// address, bytes or a ModelProto. Weights are read when first used."""
    if isinstance(source, Model):
        return _noted(source)
    if isinstance(source, ModelProto):
        return _open(Blob(encode(source)), "The ModelProto", None)
    if isinstance(source, bytes | bytearray | memoryview):
        return _open(Blob(bytes(source)), "The data", None)
    if not isinstance(source, str | os.PathLike):
        raise ModelError(
            f"A model is a path, bytes or an onnx.ModelProto, not {type(source).__name__}."
        )
    given = os.fsdecode(source)
    if is_hub_address(given):
        return load_from_hub(given)
    path = Path(given)
    if given.startswith(("~/", "~\\")):
        path = path.expanduser()
    check_path(path, given)
    return _open(File(path), str(path), path)


def load_from_hub(address: str | os.PathLike[str], progress: Progress | None = None) -> Model:
    """Download a model and then its external data, both from the same commit."""
    file = HubFile.parse(address)
    try:
        path = file.download(progress)
    except NotOnHubError as error:
        raise ModelError(f"{error}{file.advice()}") from None
    model, pinned = _open(File(path), str(file), path), file.pinned(path)
    external = model.storage.external if model.storage else {}
    absent = [location for location, data in external.items() if not data.exists]
    for location in absent:
        with suppress(NotOnHubError):  # the graph still opens, with a finding
            pinned.beside(str(location)).download(progress)
    return replace(_open(File(path), str(file), path) if absent else model, hub=pinned)


def _open(origin: Blob, name: str, path: Path | None) -> Model:
    storage = Storage(origin)
    try:
        with collector_paused():
            proto, body = parse(origin, name)
            model = _read(proto, TensorReader(storage, body), storage, path)
    except NestingError:
        raise too_deep(name) from None
    with model.ledger.open():
        return _noted(model)


def _noted(model: Model) -> Model:
    for part in parts_of(model).values():
        for file in part.storage.files if part.storage else ():
            note_read(file.path)
    return model


def _read(proto: ModelProto, tensors: TensorReader, storage: Storage, path: Path | None) -> Model:
    opsets = read_opsets(proto.opset_import)
    if 0 < proto.ir_version < FIRST_IR_WITH_OPSETS:
        opsets.setdefault("", 1)
    limits = call_limits({function_key(each): each for each in proto.functions})
    reader = Reader(opsets, tensors, limits.too_large)
    graph, in_types = with_zeros_opened(reader.graph(proto.graph))
    functions, in_functions = _read_functions(proto, reader, limits, graph)
    model = Model(
        graph=graph,
        opsets=opsets,
        functions=functions,
        path=path,
        ir_version=proto.ir_version,
        producer=f"{text(proto.producer_name)} {text(proto.producer_version)}".strip(),
        producer_version=text(proto.producer_version),
        domain=text(proto.domain),
        version=proto.model_version,
        metadata=read_metadata(proto.metadata_props),
        doc=text(proto.doc_string),
        check_unchanged=storage.check_unchanged,
        storage=storage,
    )
    findings = [*version_findings(model), *tensors.findings(), *reader.findings, *in_functions]
    return replace(model, findings=_worst([*findings, *in_types]))


def _read_functions(
    proto: ModelProto, main: Reader, limits: CallLimits, graph: Graph
) -> tuple[dict[FunctionKey, Function], list[Finding]]:
    """Return the functions, and the findings in those that are used, placed at a call of each."""
    functions: dict[FunctionKey, Function] = {}
    readers: dict[FunctionKey, Reader] = {}
    for each in proto.functions:
        key = function_key(each)
        barred = ChainMap(limits.recursive.get(key, {}), limits.too_large)
        readers[key] = Reader(main.opsets, main.tensors, barred)
        is_unbounded = key in limits.recursive or key in limits.too_large
        functions[key] = replace(readers[key].function(each), is_unbounded=is_unbounded)
    return functions, [
        replace(
            finding,
            message=f"In the function '{key[1]}': {finding.message}",
            node=finding.node and prefix + finding.node,
        )
        for key, prefix in first_calls(graph, functions).items()
        for finding in readers[key].findings
    ]


def _worst(findings: list[Finding]) -> tuple[Finding, ...]:
    """Put errors first, and keep the list readable. Faulty nodes are all marked regardless."""
    findings.sort(key=lambda finding: finding.severity != "error")
    if (extra := len(findings) - MAX_FINDINGS) > 0:
        findings[MAX_FINDINGS:] = [Finding("note", f"{extra:,} more findings are not listed.")]
    return tuple(findings)
