"""Lays uploaded files out as their readers need them, and keeps those that have come too soon."""

import os
import secrets
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakKeyDictionary

from onnxstep.errors import Error
from onnxstep.model import Model, load
from onnxstep_app.web.drops.sorting import weight_files
from onnxstep_app.web.workspace import Workspace

# What is read from beside a model.
BESIDE = ("tokenizer.json", "config.json", "generation_config.json", "genai_config.json")


@dataclass
class Waiting:
    weights: dict[str, Path] = field(default_factory=dict)  # by name, for their model
    session: Path | None = None  # for its model
    tokenizers: dict[str, Path] = field(default_factory=dict)  # by model id, for a text


_waiting: WeakKeyDictionary[Workspace, Waiting] = WeakKeyDictionary()


def waiting(workspace: Workspace) -> Waiting:
    return _waiting.setdefault(workspace, Waiting())


def with_weights(workspace: Workspace, model: Model, weights: dict[str, Path]) -> Model:
    """Return a model that reads some of its weights from uploads, given by the names that it uses.

    It is put in a folder of ours, since nothing may be written in the user's.
    """
    external = model.storage.external if model.storage else {}
    given = {place: weights[name] for name, place in weight_files(model).items() if name in weights}
    if model.path is None or all(external[place].path == given[place] for place in given):
        return model
    folder = _new_folder(workspace)
    for place, file in external.items():
        if place.is_absolute() or ".." in place.parts:
            raise Error(f"{model.name} keeps weights outside its folder, in '{place}'.")
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        if place in given:
            os.link(given[place], folder / place)
        elif file.exists:
            shutil.copyfile(file.path, folder / place)
    for name in BESIDE:
        if model.path.with_name(name).is_file():
            shutil.copyfile(model.path.with_name(name), folder / name)
    return load(shutil.copyfile(model.path, folder / model.path.name))


def as_one(workspace: Workspace, paths: Sequence[Path], is_folder: bool = False) -> Path:
    """Return the only path, or else a folder that holds all of them and nothing else."""
    if len(paths) == 1 and (paths[0].is_dir() or not is_folder):
        return paths[0]
    folder = _new_folder(workspace) / "dropped files"
    folder.mkdir()
    for path in paths:
        if path.is_dir():
            shutil.copytree(path, folder / path.name, copy_function=os.link)
        else:
            os.link(path, folder / path.name)
    return folder


def _new_folder(workspace: Workspace) -> Path:
    return workspace.upload_folder(secrets.token_hex(6))
