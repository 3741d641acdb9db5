"""Finds the stand-ins for minus infinity that an attention mask leaves among the scores."""

import math

import numpy as np

from onnxstep.tensors import dtypes
from onnxstep.tensors.statistics import Statistics, chunks
from onnxstep.tensors.values import Tensor

CEILING = -9e3  # exporters use −1e4, a larger power of ten, or the type's lowest value
BEYOND_DOUBT = -1e8
GAP = 20  # times the largest magnitude of the scores
SPREAD = 0.02  # scores are added to the sentinel, which moves it a little


def unmasked(x: Tensor, figures: Statistics) -> Tensor | None:
    """Return where a tensor doesn't hold a mask's sentinel, or None if it holds none.

    A few large activations are not a mask, and must stay in sight as outliers.
    """
    if not dtypes.is_float(x.dtype) or figures.min is None or figures.max is None:
        return None
    if not figures.min < CEILING <= figures.max:
        return None
    count, highest, peak = 0, -math.inf, 0.0
    for chunk in chunks(x):
        finite = chunk[np.isfinite(chunk)]
        is_low = finite < CEILING
        count += int(np.count_nonzero(is_low))
        highest = max(highest, float(finite.max(where=is_low, initial=-np.inf)))
        peak = max(peak, float(np.abs(finite).max(where=~is_low, initial=0)))
    if count < 2 or peak * GAP > -highest or not _is_sentinel(highest):
        return None
    wide = dtypes.widen(x)
    return np.asarray(~((wide < CEILING) & np.isfinite(wide)))


def _is_sentinel(value: float) -> bool:
    usual = (10.0 ** round(math.log10(-value)), 5e4, float(np.finfo(np.float16).max))
    return value < BEYOND_DOUBT or any(abs(value + each) <= SPREAD * each for each in usual)
