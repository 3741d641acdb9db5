"""What a comparison can be told, besides its two sides."""

import math
from dataclasses import dataclass

from onnxstep.comparison.alignment.mapping import NameMap
from onnxstep.comparison.runtimes.runtime import Settings, is_runtime, settings_for
from onnxstep.comparison.tolerance import Tolerance
from onnxstep.errors import Error


@dataclass(frozen=True)
class Options:
    """`compare` says what each means."""

    rtol: float | None = None
    atol: float | None = None
    mask: str | None = None
    mapping: NameMap = None
    provider: str | None = None
    timeout: float | None = None

    def __post_init__(self) -> None:
        Tolerance(self.rtol, self.atol)  # which refuses what isn't a tolerance
        if self.timeout is not None and not 0 < self.timeout < math.inf:
            raise Error(f"The timeout must be a number of seconds above 0, not {self.timeout!r}.")

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance(self.rtol, self.atol)

    def runtime_settings(self, against: object) -> Settings | None:
        """Return None if the other side is no runtime. Refuses the options that don't suit it."""
        if not is_runtime(against):
            if self.provider:
                raise Error(
                    "A provider is a setting of onnxruntime, but the other side is not that."
                )
            return None
        if self.mapping is not None:
            raise Error(
                "A mapping is for a second model or a dump. A runtime uses the model's names."
            )
        return settings_for(str(against), self.provider)
