"""The child process in which another runtime runs."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from onnxstep.runtimes import wire
from onnxstep.runtimes.adapter import UnusableError, Watched
from onnxstep.runtimes.adapters import RUNTIMES
from onnxstep.runtimes.serving import Answer, Job, say_loaded, serve

SESSIONS_KEPT = 8


class _Worker:
    def __init__(self, runtime: str, own_file: str = "") -> None:
        if own_file:
            from onnxstep.runtimes.own import unpack

            unpack(json.loads(Path(own_file).read_bytes()))
        self._adapter = adapter = RUNTIMES[runtime]
        try:
            self._version = adapter.version()
        except Exception as error:
            message = f"{runtime} can't be loaded: {error}. Try reinstalling it"
            raise UnusableError(message) from error
        self._kept: dict[str, tuple[Watched, int]] = {}  # with their sizes, latest last

    def answer(self, job: Job) -> Answer:
        return {"version": self._version, **self._result(job)}

    def _result(self, job: Job) -> Answer:
        inputs = wire.read_values(job["inputs"], job["input_file"])
        try:
            session, outputs = self._run(job, inputs)
        except UnusableError as error:
            return {"unavailable": str(error)}
        except BaseException as error:  # a panic in Rust is not an Exception
            return {"refused": str(error) or type(error).__name__}
        try:
            with Path(job["output_file"]).open("wb") as stream:
                return {**session._asdict(), "run": None, "outputs": wire.encode(outputs, stream)}
        except (TypeError, ValueError, RuntimeError) as error:
            return {"refused": f"what it returned is no array: {error}"}
        except OSError as error:
            name = self._adapter.name
            return {"unavailable": f"{name}'s tensors can't be saved: {error}. Set TMPDIR"}

    def _run(self, job: Job, inputs: dict[str, Any]) -> tuple[Watched, list[Any]]:
        keep, kept, options = job["keep"], self._kept, job["options"]
        session, _ = kept.pop(keep and keep["key"], (None, 0))
        if session is None or options["optimised_file"]:
            session = self._load(job["model"], options)
        if job["builds"] == "loading":
            say_loaded()
        outputs = session.run(inputs)
        if keep:
            kept[keep["key"]] = session, keep["size"]
            while len(kept) > SESSIONS_KEPT or sum(x for _, x in kept.values()) > keep["room"]:
                del kept[next(iter(kept))]
        return session, outputs

    def _load(self, path: str, options: dict[str, Any]) -> Watched:
        if self._adapter.load_watched:
            return self._adapter.load_watched(path, options)
        return Watched(self._adapter.load(path, options))


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        serve(lambda: _Worker(*sys.argv[1:]).answer)
