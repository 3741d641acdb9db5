"""The other side of a comparison."""

from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Literal, NamedTuple

from onnxstep.experiments.regions import Region
from onnxstep.experiments.sides import Fetch, Side
from onnxstep.model.graph import Model, Node
from onnxstep.model.stack_traces import SourceLine
from onnxstep.progress import Progress
from onnxstep.tensors.values import DType, Shape, Tensor, Value


@dataclass(frozen=True)
class Difference:
    """One way in which a second model's structure differs from ours.

    The nodes of a "changed" or "weight" difference are allowed no more than their rounding.
    """

    kind: Literal["added", "removed", "replaced", "changed", "weight"]
    message: str
    nodes: tuple[str, ...] = ()  # ours
    their_nodes: tuple[str, ...] = ()
    gist: str = ""  # said beside each culprit, where the message is about the whole model


class Spare(NamedTuple):
    """A tensor of theirs that is none of ours, and that lies just before one that is."""

    name: str
    read: Callable[[], Value]
    # Where their nodes are known: those that lead up to it, and those that go on from it.
    before: Sequence[Node] = ()
    after: Sequence[Node] = ()


@dataclass(frozen=True)
class Context:
    """What a source may use to get ready."""

    ours: Side
    budget: int  # the bytes that the source may hold
    progress: Progress
    opened: Collection[str] = ()  # the long loops that are to be looked into
    weighed: Container[str] = ()  # the nodes whose impact is known from another call

    @property
    def model(self) -> Model:
        return self.ours.original

    @property
    def inputs(self) -> Mapping[str, Value]:
        return self.ours.scenario.inputs


class Source:
    """Gives the other side's tensors under our names. Override `names` and `tensor`."""

    label: str = "the other side"  # as it reads in the middle of a sentence
    notes: Sequence[str] = ()  # sentences for the report, read once the comparison is done
    precision: DType | None = None  # the float type it computed in, if coarser than it hands out

    def open(self, context: Context) -> None:
        """Get ready. It is called once, before anything else."""

    def names(self) -> Collection[str]:
        """Return the tensors that it has, by name or address: results, and perhaps inputs."""
        raise NotImplementedError

    def tensor(self, name: str) -> Value:
        """Return one of `names`. They are asked for in execution order, and some again later."""
        raise NotImplementedError

    def close(self) -> None:
        """Let go of whatever it holds."""

    # The rest is for the engine's own sources.

    differences: Sequence[Difference] = ()
    is_our_executor = False  # so it takes none of the liberties that a runtime may
    missing_outputs: Mapping[str, str] = MappingProxyType({})  # owed, with why each can't be had
    unreached_parts: Sequence[str] = ()  # sentences about differences that never ran

    def their_name_of(self, name: str) -> str:
        return name

    def has_quantised(self, name: str) -> bool:
        """Say whether it rounds to integers a tensor that we hold as floats."""
        return False

    def line_of(self, name: str) -> SourceLine | None:
        """Return the line of Python that made their counterpart of a tensor."""
        return None

    def real_places(self) -> dict[str, tuple[Shape, Tensor]] | None:
        """Return each tensor's shape and the places that it has values for, if not all."""
        return None

    def rerun(self, region: Region, fetch: Fetch) -> Mapping[str, Value] | None:
        """Return a region's outputs as it computes them from `fetch`'s tensors, if it can."""
        return None

    def transplant(self, region: Region, fetch: Fetch) -> Mapping[str, Value] | None:
        """Do as `rerun` does, but perhaps with nodes that alignment has only guessed are alike."""
        return self.rerun(region, fetch)

    def spare_tensors(self, name: str, region: Region) -> Sequence[Spare]:
        """Return what it has between a region's inputs and its counterpart of `name`."""
        return ()

    def withdraw_pairs(self, names: Collection[str]) -> list[str]:
        """Give up just those of some pairs that rest on a guess, and return them."""
        return []
