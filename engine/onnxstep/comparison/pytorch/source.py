"""One call of a module, as the other side."""

from collections.abc import Mapping

from onnxstep.comparison.alignment.catalogue import Catalogue
from onnxstep.comparison.alignment.mapping import Pairs
from onnxstep.comparison.dumps.contents import Dump
from onnxstep.comparison.dumps.source import DumpSource
from onnxstep.comparison.pytorch.arguments import Caller
from onnxstep.comparison.pytorch.operations import OperationRecorder
from onnxstep.errors import Error
from onnxstep.experiments.spill import Scratch
from onnxstep.ledger import unnoted
from onnxstep.model.stack_traces import SourceLine
from onnxstep.tensors.files.writers import writing_npz
from onnxstep.tensors.values import Value

LABEL = "the PyTorch module"


class ModuleError(Error):
    """The user's module has raised an error of its own."""


class ModuleSource(DumpSource):
    def __init__(self, caller: Caller, inputs: Mapping[str, Value], mapping: Pairs) -> None:
        self._scratch = Scratch()
        path = self._scratch.path(".npz")
        with path.open("wb") as stream, writing_npz(stream) as writer:
            for name, value in inputs.items():
                writer.add(f"input/{name}", value)
            self._recorder = OperationRecorder(writer)
            try:
                self._recorder.record(caller.module, *caller.arguments(inputs))
            except Exception as error:
                message = f"The PyTorch module fails: {type(error).__name__}: {error}"
                raise ModuleError(message) from error
        with unnoted():
            dump = Dump(path)
        dump.label = LABEL
        super().__init__(dump, mapping)

    def their_name_of(self, name: str) -> str:
        key = super().their_name_of(name)
        return self._recorder.titles.get(key, key)

    def line_of(self, name: str) -> SourceLine | None:
        return self._recorder.lines.get(super().their_name_of(name))

    def close(self) -> None:
        self._scratch.close()

    def _note_unused(self, catalogue: Catalogue) -> None:
        """Most operations only view a tensor, so that says nothing."""
