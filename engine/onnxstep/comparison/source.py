"""The other side of a comparison."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from onnxstep.experiments.regions import Region
from onnxstep.experiments.sides import Fetch, Side
from onnxstep.model.graph import Model
from onnxstep.progress import Progress
from onnxstep.tensors.values import DType, Value


@dataclass(frozen=True)
class Difference:
    """One way in which a second model's structure differs from ours.

    The nodes of a "changed" or "weight" difference are allowed no more than their rounding.
    """

    kind: Literal["added", "removed", "replaced", "changed", "weight"]
    message: str
    nodes: tuple[str, ...] = ()  # ours
    their_nodes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Context:
    """What a source may use to get ready."""

    ours: Side
    budget: int  # the bytes that the source may hold
    progress: Progress

    @property
    def model(self) -> Model:
        return self.ours.model

    @property
    def inputs(self) -> Mapping[str, Value]:
        return self.ours.scenario.inputs


class Source:
    """Gives the other side's tensors under our names. Override `names` and `tensor`."""

    label: str = "the other side"  # as it reads in the middle of a sentence
    notes: Sequence[str] = ()  # sentences for the report, read once the comparison is done
    differences: Sequence[Difference] = ()
    precision: DType | None = None  # the float type it computed in, if coarser than it hands out

    def open(self, context: Context) -> None:
        """Get ready. It is called once, before anything else."""

    def names(self) -> Collection[str]:
        """Return the tensors of our main graph that it has: results, and perhaps inputs."""
        raise NotImplementedError

    def tensor(self, name: str) -> Value:
        """Return one of `names`. They are asked for in execution order, and some again later."""
        raise NotImplementedError

    def rerun(self, region: Region, fetch: Fetch) -> Mapping[str, Value] | None:
        """Return a region's outputs as it computes them from `fetch`'s tensors, if it can."""
        return None

    def close(self) -> None:
        """Let go of whatever it holds."""
