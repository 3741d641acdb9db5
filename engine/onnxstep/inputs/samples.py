"""A folder that holds many sets of inputs."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from onnxstep.errors import Error, InputError
from onnxstep.inputs.feed import Feed
from onnxstep.inputs.media import Media
from onnxstep.inputs.resolve import InputSource, resolve_inputs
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

    def read_all(self, model: Model, seed: int) -> tuple[list[str], list[Feed]]:
        names, feeds = self.names(), []
        for name in names:
            with naming(name):
                feeds.append(self.read(model, name, seed))
        return names, feeds


@dataclass(frozen=True, kw_only=True)
class ListedSamples(Samples):
    """Samples that a program has at hand. They are named by their places in the list."""

    feeds: Sequence[InputSource]
    common: InputSource = None

    def names(self) -> list[str]:
        if not self.feeds:
            raise InputError("The list of samples is empty.")
        return [str(place) for place in range(len(self.feeds))]

    def read(self, model: Model, name: str, seed: int) -> Feed:
        given = self.feeds[int(name)]
        return resolve_inputs(
            model, _joined(self.common, given), dims=self.dims, seed=seed, fill=self.fill
        )


SampleSource: TypeAlias = str | os.PathLike[str] | Sequence[InputSource]


def samples_of(
    source: SampleSource, common: InputSource, dims: Mapping[str, int] | None, fill: bool
) -> Samples:
    """Return a folder's samples or a list's, each with the inputs that all have in `common`."""
    if isinstance(source, str | os.PathLike):
        if common is None or isinstance(common, str | os.PathLike):
            shared = () if common is None else (os.fspath(common),)
            return Samples(Path(source).expanduser(), shared, dims or {}, fill)
        raise InputError("Beside a folder of samples, give the inputs that all share as a file.")
    if not isinstance(source, list | tuple):
        raise InputError("Give the samples as a folder, or as a list with the inputs of each.")
    return ListedSamples(Path("the list"), dims=dims or {}, fill=fill, feeds=source, common=common)


def _joined(common: InputSource, own: InputSource) -> InputSource:
    if common is None:
        return own
    if isinstance(common, Mapping) and isinstance(own, Mapping):
        return {**common, **own}
    raise InputError(
        "Beside a list of samples, give the inputs that all share as a dict, like them."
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
