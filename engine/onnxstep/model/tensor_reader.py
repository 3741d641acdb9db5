"""Weights from their protobuf messages. Each is checked at once, and read on first use."""

from collections.abc import Callable
from functools import partial
from typing import NoReturn

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper

from onnxstep.errors import ModelChangedError, ModelError
from onnxstep.model import wire
from onnxstep.model.external import ExternalData, ExternalDataError
from onnxstep.model.graph import Finding, Weight
from onnxstep.model.storage import Blob, Storage
from onnxstep.model.weights import lazy_weight, unreadable
from onnxstep.tensors import dtypes, proto as tensors
from onnxstep.tensors.values import DType, Shape, Tensor, dtype_name
from onnxstep.wording import counted

_Read = Callable[[], Tensor]


class TensorReader:
    def __init__(self, storage: Storage, body: Blob) -> None:
        """`body` holds the model's binary encoding."""
        self._storage = storage
        self._body = body
        self._external = ExternalData(storage)
        self._unreadable: dict[str, list[str]] = {}  # the names of weights, by the reason

    def weight(self, proto: TensorProto | SparseTensorProto, name: str) -> Weight:
        """Return a weight. If it is bad, that becomes a finding, and its `load` raises."""
        dense = proto if isinstance(proto, TensorProto) else proto.values
        dtype: DType = np.dtype(np.uint8)
        shape: Shape = ()
        try:
            dtype = tensors.element_type(dense.data_type)
            shape = tensors.checked_shape(proto.dims)
            if isinstance(proto, TensorProto):
                read = self._dense(proto, dtype, shape)
            else:
                read = self._sparse(proto, shape)
        except ModelChangedError:
            raise
        except ModelError as error:
            has_step = isinstance(error, ExternalDataError)
            reason = str(error) if has_step else f"{error}. Export the model again"
            self._unreadable.setdefault(reason, []).append(name)
            read = partial(_refuse, reason)
        return lazy_weight(name, dtype, shape, read, self._storage)

    def findings(self) -> list[Finding]:
        """One for each reason, since a missing file can take hundreds of weights with it."""
        return [
            Finding("error", unreadable(names[0], reason) + _others(names), tensor=names[0])
            for reason, names in self._unreadable.items()
        ]

    def _dense(self, proto: TensorProto, dtype: DType, shape: Shape) -> _Read:
        source: Blob
        is_external = proto.data_location == TensorProto.EXTERNAL
        if is_external and dtype != dtypes.STRING:
            source, start, size = self._external.locate(proto, tensors.stored_size(dtype, shape))
        elif not is_external and (block := wire.skipped(proto)):
            fields = ("raw_data", helper.tensor_dtype_to_field(proto.data_type))
            if dtype == dtypes.STRING or block.field not in fields:
                raise ModelError(f"it is {dtype_name(dtype)}, but its values are in {block.field}")
            source, start, size = self._body, block.start, block.size
        else:
            tensors.check(proto, dtype, shape)
            return partial(tensors.to_array, proto)
        tensors.check_size(size, dtype, shape)
        self._storage.weight_bytes += size
        return lambda: tensors.from_bytes(source.copy(start, size), dtype, shape)

    def _sparse(self, proto: SparseTensorProto, shape: Shape) -> _Read:
        values = self._part(proto.values)
        count = int(np.prod(proto.values.dims))
        # With no values, exporters may leave the indices out altogether.
        indices = self._part(proto.indices)() if count else np.empty(0, np.int64)
        places = tensors.sparse_places(indices, count, shape)
        return lambda: tensors.densify(values(), places, shape)

    def _part(self, proto: TensorProto) -> _Read:
        dtype, shape = tensors.element_type(proto.data_type), tensors.checked_shape(proto.dims)
        return self._dense(proto, dtype, shape)


def _refuse(reason: str) -> NoReturn:
    raise ModelError(reason)


def _others(names: list[str]) -> str:
    return f" The same goes for {counted(len(names) - 1, 'more weight')}." if names[1:] else ""
