"""A runtime's run, as the other side."""

from collections.abc import Collection

from onnxstep.comparison.source import Source
from onnxstep.experiments.spill import loaded
from onnxstep.runtimes.settings import Settings
from onnxstep.tensors.values import Value


class Observed(Source):
    """Tensors that a runtime has left in files."""

    def __init__(self, label: str, settings: Settings) -> None:
        self.label, self.settings = label, settings
        self.values: dict[str, Value] = {}
        self.notes: list[str] = []

    def names(self) -> Collection[str]:
        return self.values

    def tensor(self, name: str) -> Value:
        return loaded(self.values[name])
