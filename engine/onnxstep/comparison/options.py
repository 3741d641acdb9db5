"""What a comparison can be told, besides its two sides."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

from onnxstep.comparison.alignment.mapping import NameMap
from onnxstep.comparison.dispatch import is_precision
from onnxstep.comparison.tolerance import Tolerance
from onnxstep.errors import Error
from onnxstep.experiments.metrics.custom import Function
from onnxstep.experiments.metrics.goal import Goal, goal_of
from onnxstep.runtimes.runtime import Settings, is_runtime, settings_for


@dataclass(frozen=True)
class Options:
    """`compare` says what each means."""

    rtol: float | None = None
    atol: float | None = None
    mask: str | None = None
    mapping: NameMap = None
    provider: str | None = None
    timeout: float | None = None
    metric: str | Function | None = None
    target: float | None = None
    focus: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        Tolerance(self.rtol, self.atol)  # which refuses what isn't a tolerance
        _ = self.goal  # and that what isn't a metric
        seconds = self.timeout
        if seconds is not None and not (
            isinstance(seconds, Real) and 0 < float(seconds) < math.inf
        ):
            raise Error(f"The timeout must be a number of seconds above 0, not {seconds!r}.")
        if not isinstance(self.mask, str | None):
            raise Error("Give the mask as the name of an input, such as 'attention_mask'.")
        if not isinstance(self.provider, str | None):
            raise Error("Give the provider as one name, such as 'CUDAExecutionProvider'.")

    @cached_property
    def goal(self) -> Goal:
        return goal_of(self.metric, self.target, self.focus)

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance(self.rtol, self.atol)

    def runtime_settings(self, against: object) -> Settings | None:
        """Return None if the other side is no runtime. Refuses the options that don't suit it."""
        if self.mapping is not None and (is_runtime(against) or is_precision(against)):
            raise Error(f"A mapping is for a second model or a dump. {against} keeps the names.")
        if not is_runtime(against):
            if self.provider:
                raise Error(
                    "A provider is a setting of onnxruntime, but the other side is not that."
                )
            return None
        return settings_for(str(against), self.provider)
