"""Sorts files by their content. Nothing here knows of the page, or changes a file."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from onnxstep.comparison import holdings_of
from onnxstep.debug import is_saved_session
from onnxstep.errors import Error, InputError, ModelError
from onnxstep.inputs import Feed, Media, resolve_inputs
from onnxstep.model import Model, load
from onnxstep.tensors import Entry, file_entries, in_natural_order

# "unclear" tensors are named after nothing in the model, and don't fit as its inputs.
Tensors = Literal["inputs", "activations", "samples", "unclear"]

_MODEL_SUFFIXES = {".onnx", ".onnxtxt", ".textproto", ".ort", ".tflite", ".pt", ".pth"}
_WEIGHTS = re.compile(r".*(\.onnx[._]data(_\d+)?|\.onnx( \(\d+\))?\.data|\.weights)", re.I)
# What lies beside a model in its repository, and is no input.
_PAPERS = re.compile(
    r".*\.(md|py|log|html|ya?ml|jinja|model)|readme(\.txt)?|licen[cs]e(\.txt)?|(vocab|merges)\.\w+"
    r"|(\w+_)?config\.json|(special_tokens_map|added_tokens|modules)\.json",
    re.I,
)
_TOKENIZER = re.compile(rb'"(added_tokens|pre_tokenizer|normalizer|post_processor)"\s*:')
_PROFILE = re.compile(rb'"traceEvents"\s*:|"ph"\s*:\s*"[A-Z]"')
_MAPPING = re.compile(rb'[^"\[]{0,40}\{\s*"([^"]+)"\s*:\s*("|null)')
_HEAD_BYTES = 4096
_SAMPLES_TRIED = 3  # reading each of thousands would take as long as comparing them


@dataclass
class Sorted:
    sessions: list[Path] = field(default_factory=list)
    models: list[Model] = field(default_factory=list)
    weights: list[Path] = field(default_factory=list)  # the external data of some model
    tokenizers: list[Path] = field(default_factory=list)
    profiles: list[Path] = field(default_factory=list)
    mappings: list[Path] = field(default_factory=list)  # from our tensors' names to a dump's
    tensors: list[Path] = field(default_factory=list)  # files or folders; see `sort_tensors`
    unused: dict[Path, str] = field(default_factory=dict)  # each with why, if it can't be read


def sort_files(paths: Iterable[Path], open_model: Model) -> Sorted:
    """Raises ModelError for a file that is named as a model, and isn't one."""
    found, rest = Sorted(), []
    # Models come first, since they name the files that hold their weights.
    for path in sorted(_unpacked(paths), key=lambda path: not _is_named_as_model(path)):
        is_claimed = any(path.name in weight_files(each) for each in found.models)
        if path.is_dir():
            found.tensors.append(path)
        elif is_claimed or _WEIGHTS.fullmatch(path.name):
            found.weights.append(path)
        elif is_saved_session(path):
            found.sessions.append(path)
        elif model := _as_model(path):
            found.models.append(model)
        else:
            rest.append(path)
    for path in rest:
        if any(path.name in weight_files(each) for each in (*found.models, open_model)):
            found.weights.append(path)
        else:
            _sort_data(path, found, [*found.models, open_model])
    return found


def weight_files(model: Model) -> dict[str, Path]:
    """Return where each of a model's external files should be, from its folder, by name."""
    return {place.name: place for place in (model.storage.external if model.storage else ())}


def missing_weights(model: Model) -> list[str]:
    external = model.storage.external if model.storage else {}
    return [place.name for place, file in external.items() if not file.exists]


def are_related(a: Model, b: Model) -> bool:
    """Say whether one may be another export, or a converted copy, of the other."""
    ours, theirs = a.graph, b.graph
    shares_inputs = not set(ours.required_inputs).isdisjoint(theirs.required_inputs)
    ops = [{node.op for node in each.steps} for each in (ours, theirs)]
    is_built_alike = a.name == b.name or 2 * len(ops[0] & ops[1]) >= min(map(len, ops))
    if shares_inputs and is_built_alike and not set(ours.outputs).isdisjoint(theirs.outputs):
        return True
    names = [{*each.producers, *each.initializers} for each in (ours, theirs)]
    return 2 * len(names[0] & names[1]) > min(map(len, names))


def sort_tensors(paths: Sequence[Path], model: Model, media: Media) -> dict[Tensors, list[Path]]:
    """Say what files and folders of tensors are to a model. Samples may come as one folder."""
    found: dict[Tensors, list[Path]] = {}
    if len(paths) == 1 and paths[0].is_dir():
        inside = [each for each in _children(paths[0]) if not _PAPERS.fullmatch(each.name)]
        if _are_samples(inside, model, media):
            return {"samples": list(paths)}
    elif _are_samples(paths, model, media):
        return {"samples": list(paths)}
    for path in paths:
        found.setdefault(_kind_of(path, model, media), []).append(path)
    return found


def _kind_of(path: Path, model: Model, media: Media) -> Tensors:
    held = holdings_of(path, model.graph)
    if held.results and not (path.is_file() and _is_media(file_entries(path))):
        return "activations"
    is_many = held.total > len(model.graph.inputs) and held.total > 1
    return "unclear" if is_many and not held.inputs and not _read(path, model, media) else "inputs"


def _are_samples(paths: Sequence[Path], model: Model, media: Media) -> bool:
    """Each of them gives the same inputs, so together they can't be one set."""
    if len(paths) < 2:
        return False
    given = []
    for path in paths[:_SAMPLES_TRIED]:
        if not (feed := _read(path, model, media)):
            return False
        given.append(frozenset(feed.values.keys() - feed.generated))
    is_whole = given[0] >= set(model.graph.required_inputs)
    kinds = [_kind_of(path, model, media) for path in paths[:_SAMPLES_TRIED]]
    # An input and its output may have one shape. Samples may all hold their outputs too.
    has_outputs = all(holdings_of(path, model.graph).inputs for path in paths[:_SAMPLES_TRIED])
    if len(set(given)) > 1 or not given[0] or (set(kinds) != {"inputs"} and not has_outputs):
        return False
    return is_whole or _read(paths, model, media) is None


def _read(given: Path | Sequence[Path], model: Model, media: Media) -> Feed | None:
    try:
        return resolve_inputs(model, given, fill=True, media=media)
    except InputError:
        return None


def _is_media(entries: Sequence[Entry]) -> bool:
    return entries[0].form in ("picture", "sound")


def _unpacked(paths: Iterable[Path]) -> Iterator[Path]:
    """A folder that holds a model or a session stands for its files."""
    for path in in_natural_order(paths):
        leads = (x for x in path.rglob("*") if x.suffix.lower() in (".onnx", ".onnxstep"))
        yield from _unpacked(_children(path)) if path.is_dir() and any(leads) else [path]


def _children(folder: Path) -> list[Path]:
    return in_natural_order(folder.iterdir())


def _is_named_as_model(path: Path) -> bool:
    return path.suffix.lower() in _MODEL_SUFFIXES


def _as_model(path: Path) -> Model | None:
    try:
        model = load(path)
    except ModelError:
        if _is_named_as_model(path) and not _holds_tensors(path):
            raise
        return None
    return model if model.graph.nodes or _is_named_as_model(path) else None


def _holds_tensors(path: Path) -> bool:
    try:
        return file_entries(path)[0].form in ("array", "picture", "sound")
    except InputError:
        return False


def _computes(model: Model, name: bytes) -> bool:
    graph = model.graph
    return any(each.encode() == name for each in (*graph.producers, *graph.by_name))


def _sort_data(path: Path, found: Sorted, models: Sequence[Model]) -> None:
    with path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES).replace(b"\0", b"")  # as UTF-16 has between letters
    if _PAPERS.fullmatch(path.name):
        found.unused[path] = ""
    elif _TOKENIZER.search(head):
        found.tokenizers.append(path)
    elif _PROFILE.search(head):
        found.profiles.append(path)
    elif (key := _MAPPING.match(head)) and any(_computes(each, key[1]) for each in models):
        found.mappings.append(path)
    else:
        try:
            is_raw = file_entries(path)[0].form == "raw"
        except Error as error:
            found.unused[path] = str(error)
        else:
            is_weights = is_raw and path.suffix.lower() == ".data"
            (found.weights if is_weights else found.tensors).append(path)
