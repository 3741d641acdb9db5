"""Sorts operators into the few families that have a colour each."""

import re
from functools import cache

LEGEND = {
    "layer": "Layer",
    "activation": "Activation",
    "normalisation": "Normalisation",
    "reduction": "Pooling, reduction",
    "maths": "Arithmetic, logic",
    "movement": "Shape, movement",
    "quantisation": "Quantisation",
    "control": "Control flow, function",
    "other": "Other",
}

# Patterns rather than lists, so that vendors' variants (FusedConv, QLinearAdd) find a family too.
_PATTERNS = {
    "control": r"^(If|Loop|Scan|SequenceMap)$",
    "layer": r"Conv(?!ert)|MatMul|Gemm|Einsum|Attention|LSTM|GRU|RNN|MoE|^(Linear|SVM|Tree)",
    "quantisation": r"[Qq]uantize",
    "normalisation": r"Norm(?!al$|alLike)|^(LRN|Scaler)$",
    "activation": r"(?i:elu|glu)|Sigmoid|Tanh|Soft|Swish|Mish|^(Hardmax|Shrink|Clip|Erf|Dropout)$",
    "reduction": r"Pool|Reduce|^(Arg|Cum|TopK|RoiAlign|NonMaxSuppression|Det$)",
    "movement": (
        r"Gather|Scatter|Sequence|Optional|Concat|Split|Slice|[Ss]queeze|Space|Cast|Constant"
        r"|^(Shape|Size|Reshape|Transpose|Flatten|Expand|Tile|Pad|Identity|Range|Resize|Upsample"
        r"|Compress|Trilu|OneHot|EyeLike|NonZero|Unique|Col2Im|CenterCropPad|GridSample)$"
    ),
    "maths": (
        r"^(QLinear)?(Add|Sub|Mul|Div|Mod|Pow|Neg|Abs|Sqrt|Exp|Log|Reciprocal|Floor|Ceil|Round|Sign"
        r"|Min|Max|Sum|Mean|Where|And|Or|Xor|Not|Equal|DFT|STFT|RotaryEmbedding)$"
        r"|^(Greater|Less|Bit|Is[A-Z])|^A?(?i:sin|cos|tan)h?$"
    ),
}


@cache
def family_of(op: str) -> str:
    return next((name for name, pattern in _PATTERNS.items() if re.search(pattern, op)), "other")
