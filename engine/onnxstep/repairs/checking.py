"""Runs a written model in onnxruntime, for a second opinion on it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing

from onnxstep.errors import Error
from onnxstep.experiments.cutting import Piece
from onnxstep.experiments.spill import loaded
from onnxstep.model.graph import Model
from onnxstep.progress import Progress
from onnxstep.runtimes.adapters import RUNTIMES
from onnxstep.runtimes.peer import Peer
from onnxstep.runtimes.runtime import Runtime, settings_for
from onnxstep.tensors.values import Value

RUNTIME = "onnxruntime"
_ONE_SESSION = 1 << 62  # bytes of room: there is only the one to keep


class UncheckedError(Error):
    """Its message completes "Not checked in onnxruntime:"."""


def deployed_outputs(
    model: Model, feeds: Iterable[Mapping[str, Value]], progress: Progress
) -> Iterator[dict[str, Value]]:
    if not RUNTIMES[RUNTIME].is_installed:
        raise UncheckedError("it is not installed.")
    with (
        closing(Peer(RUNTIME, model, _ONE_SESSION)) as peer,
        closing(Runtime(settings_for(RUNTIME), None, peer)) as runtime,
    ):
        runtime.progress = progress
        for inputs in feeds:
            try:
                outcome = runtime.run(Piece(model, dict(inputs)), runtime.settings, recurs=True)
            except Error as error:
                raise UncheckedError(str(error)) from error
            if outcome.failure:
                raise UncheckedError(f"it {outcome.failure}: {outcome.message}.")
            yield {name: loaded(value) for name, value in outcome.values.items()}
            outcome.discard()


def file_size(model: Model) -> int | None:
    paths = [file.path for file in model.storage.files] if model.storage else []
    return sum(path.stat().st_size for path in paths) or None
