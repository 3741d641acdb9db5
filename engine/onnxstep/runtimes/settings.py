"""Which runtime is to run a model, and how."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from onnxstep.errors import Error, suggestion
from onnxstep.installing import install_hint
from onnxstep.runtimes.adapter import Adapter
from onnxstep.runtimes.adapters import RUNTIMES

RuntimeOptions: TypeAlias = Mapping[str, object] | Sequence[str] | str | None  # or KEY=VALUE texts


@dataclass(frozen=True)
class Settings:
    runtime: str
    level: str | None = None  # None if it has no levels, and so for the provider
    provider: str | None = None  # or several, with commas between
    disabled: tuple[str, ...] = ()
    runtime_options: tuple[tuple[str, str], ...] = ()

    @property
    def adapter(self) -> Adapter:
        return RUNTIMES[self.runtime]

    @property
    def is_on_default_provider(self) -> bool:
        return (self.adapter.provider or "").lower().startswith((self.provider or "").lower())

    @property
    def label(self) -> str:
        level = "" if self.level in (None, "all") else f":{self.level}"
        provider = "" if self.is_on_default_provider else f" on {self.provider}"
        given = f" with {texts_of(self.runtime_options)}" * bool(self.runtime_options)
        return f"{self.adapter.title}{level}{provider}{given}"

    @property
    def options(self) -> dict[str, Any]:
        """What the adapter's `load` is given."""
        optimiser = self.adapter.optimiser
        return {
            "level": optimiser.levels[self.level] if optimiser and self.level else None,
            "provider": self.provider,
            "disabled": self.disabled,
            "runtime_options": dict(self.runtime_options),
        }

    @property
    def is_opaque(self) -> bool:
        """It can't be kept from fusing, so exposing a tensor may change what it computes."""
        return self.level is None or not self.is_on_default_provider

    @property
    def builds(self) -> str | None:
        """When it may compile an engine. A provider leaves that until it has seen the sizes."""
        return "running" if not self.is_on_default_provider else "loading" * self.adapter.builds

    @property
    def unoptimised(self) -> "Settings":
        return replace(self, level=self.level and "none", disabled=())

    def with_options(self, options: RuntimeOptions) -> "Settings":
        joined = dict(self.runtime_options) | parse_options(options)
        return replace(self, runtime_options=tuple(joined.items()))


def parse_options(options: RuntimeOptions) -> dict[str, str]:
    if isinstance(options, Mapping):
        return {str(k): str(int(x) if isinstance(x, bool) else x) for k, x in options.items()}
    parsed = {}
    for text in [options] if isinstance(options, str) else options or ():
        key, equals, value = str(text).partition("=")
        if not key.strip() or not equals:
            raise Error(f"Give a runtime option as KEY=VALUE, not '{text}'.")
        parsed[key.strip()] = value
    return parsed


def texts_of(options: Iterable[tuple[str, str]]) -> str:
    return " and ".join(f"{key}={value}" for key, value in options)


def is_runtime(text: object) -> bool:
    return isinstance(text, str) and text.partition(":")[0] in RUNTIMES


def settings_for(
    text: str, provider: str | None = None, options: RuntimeOptions = None
) -> Settings:
    """Read a runtime's name, with its level if it has one. Refuses what can't be run here."""
    runtime, colon, level = text.partition(":")
    adapter = RUNTIMES[runtime]
    if colon and not adapter.levels:
        raise Error(f"{runtime} has no optimisation levels. Compare against '{runtime}' alone.")
    if provider and not adapter.provider:
        raise Error(f"{runtime} has no providers. Compare against '{runtime}' alone.")
    if options and not adapter.takes_options:
        raise Error(f"{runtime} takes no options. Compare against '{runtime}' alone.")
    if colon and level not in adapter.levels:
        hint = suggestion(level, adapter.levels) or f" The levels are {', '.join(adapter.levels)}."
        raise Error(f"{runtime} has no optimisation level '{level}'.{hint}")
    if not adapter.is_installed:
        command = install_hint(adapter.extra or adapter.module)
        raise Error(f"{runtime} is not installed. Add it with: {command}")
    deployed = "all" if adapter.levels else None
    return Settings(runtime, level or deployed, provider or adapter.provider).with_options(options)
