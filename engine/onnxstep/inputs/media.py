"""How text, pictures and sound become tensors."""

import os
from dataclasses import dataclass
from typing import Literal, TypeAlias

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
