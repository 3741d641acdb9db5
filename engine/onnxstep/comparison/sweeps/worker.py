"""The child process that judges samples."""

import json
import sys
from pathlib import Path

from onnxstep.comparison.sweeps.brief import from_json
from onnxstep.comparison.sweeps.judge import FATAL, Judge
from onnxstep.inputs.feed import frozen_copy
from onnxstep.progress import no_progress
from onnxstep.runtimes import wire
from onnxstep.runtimes.serving import Answer, Job, serve


class _Worker:
    def __init__(self, brief_file: Path, budget: int) -> None:
        self._judge = Judge(
            from_json(json.loads(brief_file.read_bytes()), brief_file.parent), budget
        )

    def answer(self, job: Job) -> Answer:
        inputs = frozen_copy(wire.read_values(job["inputs"], job["file"]))
        try:
            return self._judge.judge(job["name"], inputs, no_progress)._asdict()
        except FATAL as error:
            return {"unavailable": str(error)}


if __name__ == "__main__":
    serve(lambda: _Worker(Path(sys.argv[1]), int(sys.argv[2])).answer)
