"""How text, pictures and sound become tensors."""

import os
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, TypeAlias

from onnxstep.errors import InputError

Layout: TypeAlias = Literal["nchw", "nhwc"]
Normalisation: TypeAlias = Literal["unit", "symmetric", "imagenet", "clip", "none"]


@dataclass(frozen=True, kw_only=True)
class Media:
    texts: tuple[str, ...] = ()  # to tokenise, as one batch
    tokenizer: str | os.PathLike[str] | None = None  # None: the tokenizer.json beside the model
    layout: Layout | None = None  # None: as the input's shape suggests
    normalise: Normalisation = "unit"
    bgr: bool = False
    crop: bool = False  # keep a picture's proportions by cutting its edges off
    sample_rate: int | None = None  # None: the file's own

    def __post_init__(self) -> None:
        if not all(isinstance(each, str) for each in self.texts):
            raise InputError("The text must be a string, or a list of strings for a batch.")
        if (rate := self.sample_rate) is not None and not (isinstance(rate, Integral) and rate > 0):
            raise InputError(f"A sample rate is a whole number above 0, not {rate!r}.")
