"""The child process in which a printed call of the float16 converter is run."""

from typing import Any

import onnx

from onnxstep.runtimes.serving import Answer, Job, serve


def _convert(job: Job) -> Answer:
    try:
        names: dict[str, Any] = {"model": onnx.load(job["source"])}
        exec(job["code"], names)  # ours, with the model's names only as string literals
        onnx.save(names["converted"].model, job["target"])
    except Exception as error:
        return {"refused": f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"}
    return {}


if __name__ == "__main__":
    serve(lambda: _convert)
