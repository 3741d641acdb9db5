"""What a comparison can be told, besides its two sides."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

from onnxstep.comparison.alignment.mapping import NameMap
from onnxstep.comparison.dispatch import is_model, is_precision
from onnxstep.comparison.tolerance import Tolerance
from onnxstep.errors import Error
from onnxstep.experiments.metrics.custom import Function
from onnxstep.experiments.metrics.goal import Goal, goal_of
from onnxstep.runtimes.settings import (
    RuntimeOptions,
    Settings,
    is_runtime,
    parse_options,
    settings_for,
)


@dataclass(frozen=True)
class Options:
    """`compare` says what each means."""

    rtol: float | None = None
    atol: float | None = None
    mask: str | None = None
    mapping: NameMap = None
    provider: str | Sequence[str] | None = None
    timeout: float | None = None
    metric: str | Function | None = None
    target: float | None = None
    focus: str | Sequence[str] | None = None
    runtime_options: RuntimeOptions = None
    on: str | None = None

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
        names = self.provider if isinstance(self.provider, list | tuple) else [self.provider or ""]
        if not all(isinstance(each, str) for each in names):
            raise Error("Give each provider by name, such as 'CUDAExecutionProvider'.")
        if self.on is not None and not is_runtime(self.on):
            raise Error(f"--on takes a runtime, such as onnxruntime, and not '{self.on}'.")
        parse_options(self.runtime_options)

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
        if self.on and (is_runtime(against) or not is_model(against)):
            raise Error("--on runs a second model in a runtime, but the other side is no model.")
        if is_runtime(against):
            return self._settings(str(against))
        if (self.provider or self.runtime_options) and not self.on:
            what = "A provider is a setting of onnxruntime"
            what = what if self.provider else "Those options are for a runtime"
            raise Error(f"{what}, but the other side is not that. To run it on one, give --on.")
        return None

    @property
    def deployment(self) -> Settings | None:
        """How a second model is to be run as well."""
        return self._settings(self.on) if self.on else None

    def _settings(self, runtime: str) -> Settings:
        provider = (
            self.provider if isinstance(self.provider, str) else ",".join(self.provider or ())
        )
        return settings_for(runtime, provider, self.runtime_options)
