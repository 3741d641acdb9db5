"""A user's own metric: a function of both sides' outputs, where higher is better."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from onnxstep.errors import Error, suggestion
from onnxstep.experiments.metrics.base import Metric, Outputs, Pair, Reading
from onnxstep.experiments.scores import Sum, loss_of, score
from onnxstep.ops.plugins import place_in_plugin, run_file
from onnxstep.tensors.metrics import tensor_pairs
from onnxstep.tensors.values import own_copy
from onnxstep.wording import rounded

Function = Callable[[dict[str, Any], dict[str, Any]], float]
TIE_BREAK = 1e-9  # the weight of the outputs' noise, which ranks where the function doesn't move


class Custom(Metric):
    needs, best, worst, takes_any_shape = "an output", math.inf, -math.inf, True

    def __init__(self, function: Function, name: str = "") -> None:
        self._function, self.name = function, name or getattr(function, "__name__", "your metric")

    @classmethod
    def from_file(cls, path: Path, name: str) -> "Custom":
        defined = {key: x for key, x in vars(run_file(path, "metric")).items() if callable(x)}
        if name not in defined:
            raise Error(f"'{path}' has no function '{name}'.{suggestion(name, defined)}")
        return cls(defined[name], name)

    def reads(self, outputs: Outputs, is_focused: bool) -> list[str]:
        return list(outputs)

    def measure(self, pair: Pair) -> Reading:
        perfect = self._call(pair.ours, pair.ours, is_needed=False)
        is_alike = all(tensor_pairs(x, pair.theirs[n]) is not None for n, x in pair.ours.items())
        value = self._call(pair.ours, pair.theirs, is_needed=is_alike)
        if not value > -math.inf:
            return Reading((), math.inf)
        # One that has no value for equal outputs is like decibels.
        drop = max(perfect - value, 0) if math.isfinite(perfect) else loss_of(value)
        noise = min(loss_of(score(*pair).db), 1)
        return Reading((Sum("", value, 1),), drop + TIE_BREAK * noise)

    def error(self, value: float) -> float:
        return -value

    def text(self, value: float) -> str:
        return rounded(value, 6)

    def _call(self, ours: Outputs, theirs: Outputs, is_needed: bool) -> float:
        """Return NaN if it fails on outputs that it can't have been written for."""
        try:
            with np.errstate(all="ignore"):
                result = self._function(own_copy(dict(ours)), own_copy(dict(theirs)))
        except Exception as error:
            if not is_needed:
                return math.nan
            where = f" at {place}" if (place := place_in_plugin(error)) else ""
            raise Error(
                f"The metric '{self.name}' failed{where}: {type(error).__name__}: {error}. "
                f"It is given two dicts with the outputs {', '.join(ours)}."
            ) from error
        try:
            return float(np.asarray(result).item())
        except (TypeError, ValueError):
            kind = type(result).__name__
            raise Error(f"The metric '{self.name}' must return one number, not {kind}.") from None
