"""What the user says about the calls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypedDict

from onnxstep.errors import Error, suggestion
from onnxstep.inputs.resolve import PathLike
from onnxstep.model.hub import is_hub_address
from onnxstep.model.loader import ModelSource
from onnxstep.tensors.files.reader import as_path

Carry = Mapping[str, str] | Sequence[str] | str  # {output: input}, or texts "OUTPUT=INPUT"


class CallOptions(TypedDict, total=False):
    """The keywords for many calls, which are the command line's options."""

    generate: int | None
    with_past: ModelSource | None
    encoder: ModelSource | None
    stream: str | None
    chunk: int | None
    overlap: int | None
    carry: Carry | None
    calls: int | None


@dataclass(frozen=True)
class Calls:
    generate: int | None = None
    with_past: ModelSource | None = None
    encoder: ModelSource | None = None
    stream: str | None = None
    chunk: int | None = None
    overlap: int | None = None
    carry: Carry | None = None
    calls: int | None = None
    tokenizer: PathLike | None = None  # that turns the new tokens into text
    uncached: bool = False  # give the whole text in each call, whatever cache there is

    @staticmethod
    def of(options: CallOptions, tokenizer: PathLike | None = None) -> "Calls":
        for name in options.keys() - CallOptions.__annotations__.keys():
            hint = suggestion(name, CallOptions.__annotations__)
            raise TypeError(f"There is no keyword '{name}'.{hint}")
        return Calls(**options, tokenizer=tokenizer)

    def __post_init__(self) -> None:
        for name, lowest in (("generate", 1), ("chunk", 1), ("overlap", 0), ("calls", 1)):
            value = getattr(self, name)
            is_whole = isinstance(value, Integral) and not isinstance(value, bool)
            if value is not None and not (is_whole and value >= lowest):
                raise Error(f"--{name} takes a whole number of {lowest} or more, not {value!r}.")
        if not isinstance(self.stream, str | None):
            raise Error("--stream takes the name of the input to cut. Give its values as inputs.")
        if self.generate and (self.stream is not None or self.calls):
            raise Error("--generate decides the calls itself. Leave out --stream and --calls.")
        for name in self._given() & {"with_past", "encoder"} if not self.generate else ():
            raise Error(f"--{name.replace('_', '-')} is for generation. Give --generate N too.")
        for name in self._given() & {"chunk", "overlap"} if self.stream is None else ():
            raise Error(f"--{name} is for a stream. Name the input to cut with --stream.")
        if self.carry and not self:
            raise Error("--carry is for many calls. Give --stream, --calls or --generate too.")

    def __bool__(self) -> bool:
        return bool(self.generate or self.calls) or self.stream is not None

    def settings(self) -> dict[str, Any]:
        """Return all but the models, as plain data."""
        numbers = {name: getattr(self, name) for name in ("generate", "chunk", "overlap", "calls")}
        carry, file = self.carry, self.tokenizer
        if isinstance(carry, Mapping):
            carry = [f"{output}={name}" for output, name in carry.items()]
        return {name: number and int(number) for name, number in numbers.items()} | {
            "stream": self.stream,
            "carry": [carry] if isinstance(carry, str) else list(carry or ()),
            "tokenizer": file and str(file if is_hub_address(file) else as_path(file).absolute()),
        }

    def _given(self) -> set[str]:
        return {name for name in CallOptions.__annotations__ if getattr(self, name) is not None}
