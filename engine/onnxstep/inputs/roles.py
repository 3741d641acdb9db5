"""What an input is for, judged by its name, its type and what the graph does with it."""

import re
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np

from onnxstep.inputs.shapes import fixed_size
from onnxstep.inputs.uses import Use, find_uses
from onnxstep.model.graph import Model, ValueType
from onnxstep.model.program import Program
from onnxstep.tensors import dtypes
from onnxstep.tensors.values import DType


class Role(Enum):
    IDS = auto()  # of tokens
    INDEX = auto()  # into some other table
    MASK = auto()  # in which 1 means "keep"
    BIAS_MASK = auto()  # in which 0 does
    SEGMENTS = auto()
    POSITIONS = auto()
    LENGTH = auto()
    PAST_LENGTH = auto()
    TOTAL_LENGTH = auto()
    LAST_POSITION = auto()
    CACHE = auto()
    PICTURE = auto()
    PICTURE_SIZE = auto()
    SOUND = auto()
    SAMPLE_RATE = auto()
    STYLE = auto()
    AXES = auto()
    SHAPE = auto()
    COUNT = auto()
    POSITIVE = auto()
    FRACTION = auto()
    ONE = auto()
    ZERO = auto()
    OTHER = auto()


TOKEN_ROLES = (Role.IDS, Role.SEGMENTS, Role.POSITIONS)
CONVOLUTIONS = {
    "Conv": 1,
    "ConvInteger": 1,
    "FusedConv": 1,
    "QLinearConv": 3,
}  # where the kernel is
RECURRENT = ("RNN", "GRU", "LSTM")

# Patterns match whole words of a name, and the first one that matches wins.
_MASKS = {
    "padding_mask|mask_input|(attn|attention)_bias": Role.BIAS_MASK,
    "masks?": Role.MASK,
}
_INTEGER_NAMES = {
    **_MASKS,
    "type_ids?|token_types?|segments?": Role.SEGMENTS,
    "seqlens_k": Role.LAST_POSITION,
    "total_seq(uence)?_len(gth)?": Role.TOTAL_LENGTH,
    "(past|cache)_.*len(gth)?|offset|start_pos": Role.PAST_LENGTH,
    "positions?|pos": Role.POSITIONS,
    "min_len(gth)?|no_repeat|logits_to_keep": Role.ZERO,
    "max_len(gth)?|max_.*tokens": Role.COUNT,
    "(seq|i)?len(gth)?s?": Role.LENGTH,
    "sr|sampl(e|ing)_rate": Role.SAMPLE_RATE,
    "(im|img|image|orig|original|target)_.*(shape|size)s?": Role.PICTURE_SIZE,
    "past|cache|kv": Role.CACHE,
    "(input|token|word|text)_ids?|ids|tokens|phonemes|text": Role.IDS,
}
_FLOAT_NAMES = {
    **_MASKS,
    "past|cache|kv": Role.CACHE,
    "h0|c0|(initial|init|prev)_(h|c|states?)|^(h|c|states?)$": Role.ZERO,
    "(im|img|image|orig|original|target)_.*(shape|size)s?": Role.PICTURE_SIZE,
    "scales?|speed|temperature|penalty|guidance|pitch|pace|timesteps?|top_p": Role.ONE,
    "thresh(old)?|ratio|prob(ability)?": Role.FRACTION,
    "style|speaker|spk": Role.STYLE,
    "audio|wav|wave(form)?s?|speech|input_values|pcm": Role.SOUND,
}
_BOOL_NAMES = {**_MASKS, "use_cache|use_past|train(ing)?": Role.ZERO}

_BY_USE = {
    Role.LENGTH: [*((op, 4) for op in RECURRENT), ("ReverseSequence", 1)],
    Role.AXES: [
        *((op, 1) for op in ("Squeeze", "Unsqueeze", "ReduceSum", "ReduceMean", "ReduceMax")),
        ("Slice", 3),
    ],
    Role.SHAPE: [("Reshape", 1)],
    Role.COUNT: [("Loop", 0), ("Range", 1), ("Slice", 2), ("NonMaxSuppression", 2), ("OneHot", 1)],
    Role.ZERO: [("Range", 0), ("Slice", 1), ("CumSum", 1), ("Dropout", 2), ("Pad", 1)],
    Role.ONE: [
        *(("Expand", 1), ("Tile", 1), ("TopK", 1), ("Range", 2), ("Slice", 4), ("Loop", 1)),
        *(("Resize", 2), ("Upsample", 1), ("ConstantOfShape", 0), ("Pow", 1)),
    ],
    Role.FRACTION: [
        *((op, 0) for op in ("Acos", "Asin", "Atanh", "Bernoulli")),
        *(("Dropout", 1), ("NonMaxSuppression", 3), ("NonMaxSuppression", 4)),
    ],
    Role.POSITIVE: [
        *((op, 0) for op in ("Sqrt", "Log", "Reciprocal", "Acosh")),
        *((op, 1) for op in ("Div", "Mod", "QuantizeLinear", "DequantizeLinear")),
        ("BatchNormalization", 4),
    ],
}
_USE_ROLES = {place: role for role, places in _BY_USE.items() for place in places}

# For an operator and the place of its indices: the place of the table that they index.
_TABLES = {
    **{(op, 1): 0 for op in ("Gather", "GatherElements", "GatherBlockQuantized", "GatherND")},
    **{(op, 1): 0 for op in ("Scatter", "ScatterElements", "ScatterND")},
    **{(op, 1): 0 for op in ("SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss")},
    **{
        (op, indices): table
        for op in ("EmbedLayerNormalization", "QEmbedLayerNormalization")
        for indices, table in [(0, 2), (1, 4), (8, 3)]
    },
}
_VOCABULARIES = (
    *("keys_strings", "cats_strings", "classes_strings", "pool_strings", "string_vocabulary"),
    *("keys_int64s", "cats_int64s", "pool_int64s", "int64_vocabulary"),
)


@dataclass(frozen=True)
class Purpose:
    """All that is known about an input before a run."""

    name: str
    tensor: ValueType  # of the input, or of the tensors inside it
    role: Role
    uses: list[Use]

    @property
    def dtype(self) -> DType:
        if self.tensor.dtype is not None:
            return self.tensor.dtype
        return np.dtype(np.int64) if self.role in (Role.IDS, Role.INDEX) else dtypes.FLOAT32

    @property
    def table_size(self) -> int | None:
        """The rows of the smallest table that it indexes, among those whose size is known."""
        return min(filter(None, map(_table_size, self.uses)), default=None)

    def vocabulary(self, kind: type) -> list[Any]:
        """Return the strings or integers that an encoder knows, if the input goes to one."""
        lists = (use.node.attributes.get(name) for use in self.uses for name in _VOCABULARIES)
        known = (each for each in lists if each and isinstance(each, tuple))
        return list(next((each for each in known if isinstance(each[0], kind)), ()))


def purpose_of(model: Model, name: str) -> Purpose:
    tensor = model.graph.type_of(name)
    if isinstance(model, Program) and name in model.destinations:
        return replace(purpose_of(*model.destinations[name]), name=name, tensor=tensor)
    while tensor.element is not None:
        tensor = tensor.element
    uses = find_uses(model, name)
    return Purpose(name, tensor, _role(name, tensor, uses), uses)


def has_word(name: str, pattern: str) -> bool:
    """Tell whether a pattern matches whole words of a name, in snake, dotted or camel case."""
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return re.search(rf"(?<![a-z])(?:{pattern})(?![a-z])", words) is not None


def _role(name: str, tensor: ValueType, uses: list[Use]) -> Role:
    dtype = tensor.dtype
    is_integer = dtype is not None and dtypes.is_integer(dtype)
    is_bool = dtype is not None and dtype.kind == "b"
    names = _INTEGER_NAMES if is_integer else _BOOL_NAMES if is_bool else _FLOAT_NAMES
    named = next((role for words, role in names.items() if has_word(name, words)), None)
    if named == Role.MASK and not (is_integer or is_bool) and _is_added(uses):
        return Role.BIAS_MASK
    if named == Role.SOUND and tensor.shape and fixed_size(tensor.shape[-1]) in range(2, 256):
        return Role.OTHER  # features, not samples
    return named or _role_by_use(tensor, uses)


def _role_by_use(tensor: ValueType, uses: list[Use]) -> Role:
    rank = len(tensor.shape or ())
    if any((use.node.op, use.place) in _TABLES for use in uses):
        return Role.IDS if rank > 1 or tensor.shape is None else Role.INDEX
    if _is_picture(tensor, uses):
        return Role.PICTURE
    for use in uses:
        if use.is_exact and (role := _USE_ROLES.get((use.node.op, use.place))):
            return role
    is_mono = any(_kernel_rank(use) == 3 and use.size_of(1, 1) == 1 for use in uses)
    return Role.SOUND if is_mono or any(use.node.op == "STFT" for use in uses) else Role.OTHER


def _is_picture(tensor: ValueType, uses: list[Use]) -> bool:
    shape = tensor.shape
    is_convolved = any(_kernel_rank(use) == 4 for use in uses)
    if shape is None or len(shape) == 3:
        return is_convolved and (shape is None or 3 in shape)
    return len(shape) == 4 and (is_convolved or 3 in (shape[1], shape[3]))


def _kernel_rank(use: Use) -> int | None:
    if use.place or use.node.op not in CONVOLUTIONS:
        return None
    return len(use.shape_of(CONVOLUTIONS[use.node.op]))


def _is_added(uses: list[Use]) -> bool:
    """A float mask that goes straight into attention's scores keeps what is 0."""
    return any(use.is_exact and use.node.op in ("Add", "Attention") for use in uses)


def _table_size(use: Use) -> int | None:
    table = _TABLES.get((use.node.op, use.place))
    if table is None:
        return None
    if use.node.op.endswith("ND"):
        return min(filter(None, use.shape_of(table)), default=None)
    usual = 1 if use.node.op.endswith("Loss") else use.number("gather_axis")
    return use.size_of(table, use.number("axis", usual))
