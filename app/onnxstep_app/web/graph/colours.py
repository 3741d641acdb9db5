"""The colour modes that need only the run."""

import math
from collections.abc import Callable

from onnxstep.execution import Run
from onnxstep.model import ValueType
from onnxstep.tensors import bits
from onnxstep.wording import rounded, seconds_text, size_text
from onnxstep_app.web.graph.graph_cache import Sheet
from onnxstep_app.web.graph.overlays import ColourMode, colour_mode, logarithm
from onnxstep_app.web.graph.visit import visit_of
from onnxstep_app.web.page import Page

_HINT = "Steps take a colour as they run."
_FINITE, _INF, _NAN = range(3)
_HUGE = 5  # decimal digits


def _squeezed(magnitude: float) -> float:
    """A log scale that flattens at the top, or an attention mask's 3.4e38 would pale the rest."""
    digits = logarithm(1e-3)(magnitude)
    return digits if digits <= _HUGE else _HUGE + math.log10(1 + digits - _HUGE)


_TIME = ColourMode("time", seconds_text, _HINT, combine=sum, scale=logarithm(1e-6))
_SIZE = ColourMode("output size", size_text, _HINT, combine=sum, scale=logarithm(1))
_MAGNITUDE = ColourMode("largest magnitude", lambda v: rounded(v, 3), _HINT, scale=_squeezed)
_NONFINITE = ColourMode(
    "NaN and Inf",
    lambda value: ("", "Inf", "NaN")[int(value)],
    _HINT,
    classes=(("finite", "Finite"), ("inf", "Inf"), ("nan", "NaN")),
)


@colour_mode("time", _TIME)
def seconds(page: Page, sheet: Sheet) -> dict[str, float]:
    return _by_step(page, sheet, lambda run, tick: run.history.record(tick).seconds)


@colour_mode("size", _SIZE)
def sizes(page: Page, sheet: Sheet) -> dict[str, float]:
    return _by_step(page, sheet, lambda run, tick: sum(map(_bytes, run.history.types(tick))))


@colour_mode("magnitude", _MAGNITUDE)
def magnitudes(page: Page, sheet: Sheet) -> dict[str, float]:
    return _by_step(page, sheet, Run.peak)


@colour_mode("nonfinite", _NONFINITE)
def nonfinite(page: Page, sheet: Sheet) -> dict[str, float]:
    return {
        address: _NAN if math.isnan(peak) else _INF if math.isinf(peak) else _FINITE
        for address, peak in magnitudes(page, sheet).items()
    }


def _by_step(page: Page, sheet: Sheet, measure: Callable[[Run, int], float]) -> dict[str, float]:
    visit = visit_of(sheet, page)
    if visit is None:
        return {}
    return {sheet.prefix + node.name: measure(visit.run, tick) for node, tick in visit.ticks()}


def _bytes(kind: ValueType) -> float:
    if kind.kind != "tensor" or kind.dtype is None or kind.shape is None:
        return 0
    count = math.prod(size for size in kind.shape if isinstance(size, int))
    return count * bits(kind.dtype) / 8
