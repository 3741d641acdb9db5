"""Runs a written model in onnxruntime, for a second opinion on it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing

from onnxstep.errors import Error
from onnxstep.execution.scenario import Scenario
from onnxstep.model.graph import Model
from onnxstep.model.program import parts_of
from onnxstep.programs.walking import outputs_by
from onnxstep.progress import Progress
from onnxstep.runtimes.adapters import RUNTIMES
from onnxstep.runtimes.peer import Peer
from onnxstep.runtimes.runtime import Runtime
from onnxstep.runtimes.settings import settings_for
from onnxstep.tensors.values import Value

RUNTIME = "onnxruntime"
_ONE_SESSION = 1 << 62  # bytes of room: there is only the one to keep


class UncheckedError(Error):
    """Its message completes "Not checked in onnxruntime:"."""


def started_peer() -> Peer:
    """Return onnxruntime's process, whose imports overlap with what we do meanwhile."""
    if not RUNTIMES[RUNTIME].is_installed:
        raise UncheckedError("it is not installed.")
    peer = Peer(RUNTIME, room=_ONE_SESSION)
    peer.child.start()
    return peer


def deployed_outputs(
    model: Model,
    feeds: Iterable[Mapping[str, Value] | Scenario],
    progress: Progress,
    peer: Peer | None = None,
) -> Iterator[dict[str, Value]]:
    """A generation goes on from the tokens that its scenario forces. The peer is used up."""
    with (
        closing(peer or started_peer()) as peer,
        closing(Runtime(settings_for(RUNTIME), None, peer)) as runtime,
    ):
        runtime.progress = progress
        for feed in feeds:
            scenario = feed if isinstance(feed, Scenario) else Scenario(feed)
            try:
                yield outputs_by(runtime.outputs, model, scenario)
            except Error as error:
                raise UncheckedError(str(error)) from error


def file_size(model: Model) -> int | None:
    stores = (part.storage for part in parts_of(model).values())
    return sum(file.path.stat().st_size for each in stores if each for file in each.files) or None
