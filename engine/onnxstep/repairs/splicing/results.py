"""What a repair found, as plain data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from onnxstep.display import Displayed
from onnxstep.experiments.metrics.goal import Measured


class Restored(NamedTuple):
    nodes: list[str]  # the original's, by address
    node: str  # the one of them that does most work
    ops: list[str]
    weights: str | None  # how they are stored: int8, float16 or original. None if it has none
    quantised: bool  # its activations are still rounded
    added_bytes: int


@dataclass(frozen=True, eq=False)
class Point:
    """One model that the search made, measured on all samples."""

    file_bytes: int
    metric: Measured
    restored: list[Restored]  # the most harmful first


@dataclass(frozen=True)
class Figures:
    """The metric of the written file. What wasn't measured is None."""

    name: str
    target: float | None
    before: float | None
    value: float | None
    held_out: float | None
    onnxruntime: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Repair(Displayed, Mapping[str, Any]):
    """Its items are those of `onnxstep repair --json`."""

    reached: bool
    saved: Path | None
    copy: str  # its name
    before: Point
    after: Point
    curve: list[Point]  # from the copy as it was, through ever better ones
    held_out: Measured | None
    held_names: list[str]
    deployed: Measured | None  # in onnxruntime
    notes: list[str] = field(default_factory=list)
    max_size: int | None = None
    is_refused: bool = False  # by onnxruntime, which runs the copy

    @property
    def file_bytes(self) -> int:
        return self.after.file_bytes

    @property
    def restored(self) -> list[list[str]]:
        return [each.nodes for each in self.after.restored]

    @property
    def metric(self) -> Figures:
        value = self.after.metric
        figures = (self.before.metric, value, self.held_out, self.deployed)
        return Figures(value.name, value.target, *(x.number if x else None for x in figures))

    def to_dict(self) -> dict[str, Any]:
        return {
            "reached": self.reached,
            "saved": self.saved and str(self.saved),
            "file_bytes": self.file_bytes,
            "restored": self.restored,
            "cures": [each._asdict() for each in self.after.restored],
            "metric": vars(self.metric),
            "curve": [{"file_bytes": x.file_bytes, "value": x.metric.number} for x in self.curve],
            "held_out_samples": list(self.held_names),
            "notes": list(self.notes),
        }

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.to_dict())

    def __len__(self) -> int:
        return len(self.to_dict())

    def __repr__(self) -> str:
        return f"<Repair: {self.after.metric.standing}>"
