"""Every file, read alone or as a model's input, gives a result or an onnxstep error.

Run with `pip install atheris`, then `python -m tests.fuzz.fuzz_tensor_files -max_total_time=120`.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import atheris

from onnxstep.errors import Error

with atheris.instrument_imports(include=["onnxstep"]):
    from onnxstep.inputs.choices import Typed
    from onnxstep.inputs.resolve import resolve_inputs
    from onnxstep.tensors.files import read_tensors

from tests.inputs.models import passing
from tests.tensors.files.samples import one_of_each

SUFFIXES = ["", ".npy", ".npz", ".pb", ".safetensors", ".bin", ".json", ".csv", ".txt", ".wav"]
MODELS = [
    passing(inputs)
    for inputs in (
        "float[N, 4] x",
        "int64[N, M] x",
        "int4[N] x",
        "bool x",
        "string[N] x",
        "float16[] x",
        "seq(float[N, 4]) x",
        "map(int64, float) x",
        "optional(float[N]) x",
        "float[N, 1] x, string[N, 1] y",
    )
]


def try_file(folder, data):
    """The last two bytes choose the file's extension and the model."""
    content, (suffix, model) = data[:-2], data[-2:].rjust(2)
    path = folder / f"file{SUFFIXES[suffix % len(SUFFIXES)]}"
    path.write_bytes(content)
    with contextlib.suppress(Error):
        dict(read_tensors(path))
    for given in (path, {"x": Typed(content.decode(errors="replace"))}):
        with contextlib.suppress(Error):
            resolve_inputs(MODELS[model % len(MODELS)], given)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Path(scratch, "corpus")
        corpus.mkdir()
        for name, content in one_of_each().items():
            (corpus / name).write_bytes(content + bytes([SUFFIXES.index(Path(name).suffix), 0]))
        atheris.Setup([*sys.argv, str(corpus)], lambda data: try_file(Path(scratch), data))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
