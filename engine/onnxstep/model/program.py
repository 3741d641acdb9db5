"""Many calls of a model, described as a small model of its own. `programs/` builds these."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from onnxstep.model.graph import Model, Node
from onnxstep.tensors.values import Value

MAIN, WITH_PAST, ENCODER = "model", "with_past", "encoder"  # the names of a program's parts
CALL = "call"  # the node that makes the calls
TOKEN = "#token"  # an edit of this name in a call takes the place of the token that it chose


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Driver(Node):
    """A node whose graphs are whole models. It has no kernel: `start` stands for one."""

    start: Callable[[Sequence[Value]], Any] = field(kw_only=True)

    def part_at(self, call: int) -> str:
        return WITH_PAST if call and WITH_PAST in self.attributes else next(iter(self.attributes))


class Script(Protocol):
    """What decides each call's inputs."""

    def check(self, inputs: Mapping[str, Value]) -> list[str]:
        """Refuse inputs that the calls can't start from, or return notes on how they will."""

    def advice(self, missing: Sequence[str]) -> str:
        """Return a sentence on the option that would supply some inputs, or nothing."""


@dataclass(frozen=True, eq=False, repr=False)
class Program(Model):
    """Its name, path and other particulars are those of its main part."""

    parts: Mapping[str, Model] = field(kw_only=True)
    script: Script = field(kw_only=True)
    # The part, and its input, that each input of the program ends up in.
    destinations: Mapping[str, tuple[Model, str]] = field(kw_only=True)


def parts_of(model: Model) -> Mapping[str, Model]:
    """Return the models that the user named, by their part in the run."""
    return model.parts if isinstance(model, Program) else {MAIN: model}


def body_prefix(node: Node, name: str, iteration: int | None = None) -> str:
    """Return what a node's graph adds to the addresses inside it, such as `loop[3]/body/`.

    A model's call is `call[7]/`. Apart from any one call, its nodes have their plain names.
    """
    index = "" if iteration is None else f"[{iteration}]"
    if not isinstance(node, Driver):
        return f"{node.name}{index}/{name}/"
    return f"{node.name}{index}/" if index else "" if name == MAIN else f"{name}/"
