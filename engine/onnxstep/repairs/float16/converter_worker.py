"""The child process in which a printed call of the float16 converter is run, once."""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import onnx

from onnxstep.runtimes.serving import Answer, Job, serve


def _prepare(source: str) -> Callable[[Job], Answer]:
    """Do all that can be done before the call is known."""
    import_module("sympy")
    return partial(_convert, onnx.load(source))


def _convert(model: onnx.ModelProto, job: Job) -> Answer:
    try:
        names: dict[str, Any] = {"model": model}
        exec(job["code"], names)  # ours, with the model's names only as string literals
        onnx.save(names["converted"].model, job["target"])
    except Exception as error:
        return {"refused": f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"}
    return {}


if __name__ == "__main__":
    serve(partial(_prepare, sys.argv[1]))
