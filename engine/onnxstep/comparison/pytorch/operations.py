"""Records every operation of a module too, with the line of Python that asked for it."""

import linecache
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

from onnxstep.comparison.pytorch.recording import Recorder, tensors_in
from onnxstep.model.stack_traces import SourceLine
from onnxstep.tensors.files.writers import NpzWriter
from onnxstep.wording import clipped


class OperationRecorder(Recorder):
    """An operation's key says nothing, or it would be taken for an exporter's `add_3`."""

    def __init__(self, writer: NpzWriter) -> None:
        from torch.utils.weak import WeakIdKeyDictionary

        super().__init__(writer)
        self.titles: dict[str, str] = {}  # by key
        self.lines: dict[str, SourceLine] = {}
        self._origins = WeakIdKeyDictionary()  # each live tensor's line
        self._counts = Counter[str]()
        self._weights: set[int] = set()  # where their storages are

    @contextmanager
    def watching(self, module: Any) -> Iterator[None]:
        from torch.backends import mha

        self._weights = set(map(_storage, [*module.parameters(), *module.buffers()]))
        with super().watching(module), ExitStack() as stack, _dispatching(self._note):
            # It would run a whole layer as one operation, and exporters don't take it either.
            stack.callback(mha.set_fastpath_enabled, mha.get_fastpath_enabled())
            mha.set_fastpath_enabled(False)
            yield

    def write(self, key: str, tensor: Any) -> None:
        from torch.utils._python_dispatch import _disable_current_modes

        if line := self._origins.get(tensor):
            self.lines[key] = line
        with _disable_current_modes():
            super().write(key, tensor)

    def _note(self, operation: Any, result: Any) -> None:
        name, line = operation.overloadpacket.__name__.strip("_"), _users_line()
        for _, tensor in tensors_in("", result):
            if _storage(tensor) in self._weights or "empty" in name:
                continue
            key = f"aten{len(self.titles)}x"
            self._counts[name] += 1
            self.titles[key] = f"aten.{name}#{self._counts[name]}"
            self._origins[tensor] = line
            self.write(key, tensor)


def _dispatching(note: Callable[[Any, Any], None]) -> Any:
    from torch.utils._python_dispatch import TorchDispatchMode

    class Mode(TorchDispatchMode):  # type: ignore[misc]
        def __torch_dispatch__(
            self, operation: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            result = operation(*args, **kwargs or {})
            note(operation, result)
            return result

    return Mode()


def _storage(tensor: Any) -> int:
    return (
        -1 if tensor.is_sparse or not tensor.numel() else int(tensor.untyped_storage().data_ptr())
    )


def _users_line() -> SourceLine | None:
    """PyTorch's own layers say less than the line that called them."""
    libraries = tuple(f"{Path(x or '').parent}" for x in (sys.modules["torch"].__file__, __file__))
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code is not Recorder.record.__code__:
        file = Path(frame.f_code.co_filename)
        if not any(map(file.is_relative_to, libraries)):
            code = linecache.getline(str(file), frame.f_lineno).strip()
            return SourceLine(str(file), str(frame.f_lineno), frame.f_code.co_name, clipped(code))
        frame = frame.f_back
    return None
