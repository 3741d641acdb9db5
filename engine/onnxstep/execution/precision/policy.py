"""Which float type the user wants where, and its text: `fp16,op:Pow=fp32,node:sum=fp32`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from onnxstep.errors import Error
from onnxstep.tensors.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64

TYPES = {"fp16": FLOAT16, "bf16": BFLOAT16, "fp32": FLOAT32, "fp64": FLOAT64}
NAMES = ("fp16", "bf16", "mixed", "fp32", "fp64")
KINDS = ("op", "scope", "node")

_OVERRIDE = re.compile(rf"({'|'.join(KINDS)}):(.+)=([^=]*)", re.DOTALL)
_ESCAPES = {"%25": "%", "%2C": ","}  # names may hold the comma that separates overrides


class Override(NamedTuple):
    """Gives a type to an operator, a scope or a node, and to any graphs that those run."""

    kind: str  # one of KINDS
    target: str
    precision: str = "fp32"  # a key of TYPES

    def __str__(self) -> str:
        target = self.target.replace("%", "%25").replace(",", "%2C")
        return f"{self.kind}:{target}={self.precision}"


@dataclass(frozen=True)
class Policy:
    """A precision, and exceptions to it. Where several cover a node, the last one counts."""

    name: str  # one of NAMES
    overrides: tuple[Override, ...] = ()

    def __post_init__(self) -> None:
        if self.name not in NAMES:
            raise Error(f"'{self.name}' is not a precision. Use one of {', '.join(NAMES)}.")
        for override in self.overrides:
            if override.kind not in KINDS or not override.target:
                raise _not_an_override(str(override))
            if override.precision not in TYPES:
                raise Error(
                    f"'{override.target}' can't run in '{override.precision}'. "
                    f"Use one of {', '.join(TYPES)}."
                )

    def __str__(self) -> str:
        """Return the text that `as_policy` reads, and that saved sessions hold."""
        return ",".join([self.name, *map(str, self.overrides)])

    @staticmethod
    def parse(text: str) -> Policy:
        name, *overrides = text.split(",")
        return Policy(name.strip(), tuple(map(parse_override, overrides)))

    def overridden(self, overrides: Iterable[Override]) -> Policy:
        """Return this policy with more overrides, which replace any of the same targets."""
        added = {each[:2]: each for each in overrides}
        kept = [each for each in self.overrides if each[:2] not in added]
        return Policy(self.name, (*kept, *added.values()))

    def keeping(self, nodes: Iterable[str]) -> Policy:
        """Return this policy with some nodes kept in float32."""
        return self.overridden(Override("node", name) for name in nodes)


def as_policy(precision: str | Policy | None) -> Policy | None:
    if precision is None or isinstance(precision, Policy):
        return precision
    return Policy.parse(str(precision))


def parse_override(text: str) -> Override:
    match = _OVERRIDE.fullmatch(text.strip())
    if match is None:
        raise _not_an_override(text)
    target = re.sub("|".join(_ESCAPES), lambda found: _ESCAPES[found[0]], match[2])
    return Override(match[1], target, match[3])


def _not_an_override(text: str) -> Error:
    return Error(
        f"'{text}' is not an override. Write op:Pow=fp32, scope:layer.0=fp32 or node:NAME=fp32."
    )
