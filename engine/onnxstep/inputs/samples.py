"""A folder that holds many sets of inputs."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from onnxstep.errors import Error, InputError
from onnxstep.inputs.feed import Feed
from onnxstep.inputs.media import Media
from onnxstep.inputs.resolve import resolve_inputs
from onnxstep.ledger import note_read
from onnxstep.model.graph import Model
from onnxstep.tensors.files.failures import reading
from onnxstep.tensors.files.reader import in_natural_order

# What often lies beside samples, and never is one.
_NEIGHBOURS = (".onnx", ".onnx_data", ".onnx.data", ".md", ".py", ".log", ".html", "tokenizer.json")


@dataclass(frozen=True)
class Samples:
    """Each sample is a file, or a folder of files, and is read only when it is asked for."""

    folder: Path
    shared: Sequence[str] = ()  # what every sample is given too, written as for `-i`
    dims: Mapping[str, int] = field(default_factory=dict)
    fill: bool = False
    media: Media | None = None

    def names(self) -> list[str]:
        if not os.path.isdir(self.folder):  # noqa: PTH112 (Path's can raise)
            raise InputError(
                f"'{self.folder}' is not a folder. Give one that holds a file for each input set."
            )
        with reading(self.folder):
            names = [path.name for path in in_natural_order(sorted(self.folder.iterdir()))]
        names = [name for name in names if not _is_neighbour(name.lower())]
        if not names:
            raise InputError(f"'{self.folder}' holds no samples. Put a file there for each.")
        for name in names:  # before the first is judged, and though another process may read them
            note_read(self.folder / name)
        return names

    def read(self, model: Model, name: str, seed: int) -> Feed:
        given: list[str | Path] = [*self.shared, self.folder / name]
        return resolve_inputs(
            model, given, dims=self.dims, seed=seed, fill=self.fill, media=self.media
        )


@contextmanager
def naming(sample: str) -> Iterator[None]:
    """Say which of many samples an error is about."""
    try:
        yield
    except Error as error:
        raise Error(f"Sample '{sample}': {error}") from error


def _is_neighbour(name: str) -> bool:
    return name.endswith(_NEIGHBOURS) or name in ("readme", "readme.txt", "__pycache__")
