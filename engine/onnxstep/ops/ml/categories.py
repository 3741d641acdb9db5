"""Operators that look each element up in a table."""

from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.ml.attributes import ML, Floats, Ints, Strings, as_tensor, check_lengths, one_of
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import FLOAT32, STRING, is_float
from onnxstep.tensors.values import Tensor, dtype_name

ABSENT = -1


class _Table:
    """Finds elements among keys. NaN finds NaN, and of equal keys the last counts."""

    def __init__(self, keys: Tensor) -> None:
        self._keys = keys
        self._places = {key: place for place, key in enumerate(keys.tolist())}
        nans = np.flatnonzero(keys != keys)
        self._nan_place = nans[-1] if nans.size else ABSENT

    def __len__(self) -> int:
        return len(self._keys)

    def find(self, x: Tensor) -> Tensor:
        if (x.dtype == STRING) != (self._keys.dtype == STRING):
            raise KernelError(
                f"its keys are {dtype_name(self._keys.dtype)}, "
                f"but its input is {dtype_name(x.dtype)}"
            )
        found = map(self._places.get, x.reshape(-1).tolist(), repeat(ABSENT))
        places = np.fromiter(found, np.int64, x.size).reshape(x.shape)
        return np.where(np.isnan(x), self._nan_place, places) if is_float(x.dtype) else places


class _Mapping:
    def __init__(self, keys: Tensor, values: Tensor, default: object) -> None:
        check_lengths(keys=keys, values=values)
        self._table = _Table(keys)
        self._values = np.append(values, np.array([default], values.dtype))  # where ABSENT points

    def apply(self, x: Tensor) -> Tensor:
        return self._values[self._table.find(x).reshape(-1)].reshape(x.shape)


class _TwoWayMapper:
    """Turns strings into integers, and integers into strings."""

    def __init__(self, strings: Strings, integers: Ints, no_name: str, no_number: int) -> None:
        names, numbers = np.array(strings, STRING), np.array(integers, np.int64)
        self._to_numbers = _Mapping(names, numbers, no_number)
        self._to_names = _Mapping(numbers, names, no_name)

    def __call__(self, x: Tensor, /) -> Tensor:
        return (self._to_numbers if x.dtype == STRING else self._to_names).apply(x)


@op("CategoryMapper", domain=ML)
class CategoryMapper(_TwoWayMapper):
    def __init__(
        self, *, cats_strings: Strings, cats_int64s: Ints, default_string: str, default_int64: int
    ) -> None:
        check_lengths(cats_strings=cats_strings, cats_int64s=cats_int64s)
        super().__init__(cats_strings, cats_int64s, default_string, default_int64)


@op("LabelEncoder", domain=ML)
class LabelEncoderOfClasses(_TwoWayMapper):
    def __init__(
        self, *, classes_strings: Strings, default_string: str, default_int64: int
    ) -> None:
        places = range(len(classes_strings))
        super().__init__(classes_strings, places, default_string, default_int64)


@op("LabelEncoder", domain=ML, since=2)
@dataclass(kw_only=True)
class LabelEncoder:
    keys_strings: Strings = ()
    keys_int64s: Ints = ()
    keys_floats: Floats = ()
    keys_tensor: Tensor | None = None
    values_strings: Strings = ()
    values_int64s: Ints = ()
    values_floats: Floats = ()
    values_tensor: Tensor | None = None
    default_string: str
    default_int64: int
    default_float: float
    default_tensor: Tensor | None = None
    opset: int

    @property
    def compares_bits(self) -> bool:
        """Before version 4, −0.0 isn't 0.0, and a NaN matches only the very same NaN."""
        return self.opset < 4 and bool(self.keys_floats)

    @cached_property
    def mapping(self) -> _Mapping:
        keys = one_of(
            keys_strings=self.keys_strings,
            keys_int64s=self.keys_int64s,
            keys_floats=self.keys_floats,
            keys_tensor=self.keys_tensor,
        )
        values = one_of(
            values_strings=self.values_strings,
            values_int64s=self.values_int64s,
            values_floats=self.values_floats,
            values_tensor=self.values_tensor,
        )
        return _Mapping(_bits(keys) if self.compares_bits else keys, values, self._default(values))

    def _default(self, values: Tensor) -> object:
        if self.default_tensor is not None:
            if self.default_tensor.size != 1:
                raise KernelError("'default_tensor' must hold one value")
            return as_tensor(self.default_tensor)[0]
        if values.dtype == STRING:
            return self.default_string
        return self.default_float if is_float(values.dtype) else self.default_int64

    def __call__(self, x: Tensor, /) -> Tensor:
        return self.mapping.apply(_bits(x) if self.compares_bits else x)


def _bits(x: Tensor) -> Tensor:
    if x.dtype != FLOAT32:
        raise KernelError(f"its keys are float32, but its input is {dtype_name(x.dtype)}")
    return x.view(np.int32)


@op("OneHotEncoder", domain=ML)
@dataclass(kw_only=True)
class OneHotEncoder:
    cats_strings: Strings = ()
    cats_int64s: Ints = ()
    zeros: int

    @cached_property
    def table(self) -> _Table:
        return _Table(one_of(cats_strings=self.cats_strings, cats_int64s=self.cats_int64s))

    def __call__(self, x: Tensor, /) -> Tensor:
        flat = x.reshape(-1)
        places = self.table.find(np.trunc(flat) if is_float(x.dtype) else flat)
        known = places != ABSENT
        if not self.zeros and not known.all():
            raise KernelError(f"{flat[~known].tolist()[0]!r} is not one of its categories")
        y = memory.full((x.size, len(self.table)), 0, np.float32)
        y[known, places[known]] = 1
        return y.reshape(*x.shape, len(self.table))
