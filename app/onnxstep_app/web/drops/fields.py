"""Puts files that are dropped on a dialog into the fields that are for their kinds."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypedDict

from onnxstep.wording import listed
from onnxstep_app.web.drops.placing import as_one, with_weights
from onnxstep_app.web.drops.sorting import Sorted, sort_files, sort_tensors
from onnxstep_app.web.opened import main_model
from onnxstep_app.web.page import Page


class Field(TypedDict):
    id: Any
    # Of "session", "model", "encoder", "tokenizer", "profile", "mapping", the kinds of
    # `sort_tensors`, and "tensors" for any of those.
    takes: list[str]


def field_values(
    page: Page, paths: Sequence[Path], fields: Sequence[Field], is_aimed: bool
) -> tuple[list[tuple[Any, Path]], str]:
    """Return the path for each field that gets one, and a note on the files that none does.

    If the drop `is_aimed` at the first field, that takes anything but a model or a session.
    """
    found = sort_files(paths, main_model(page))
    if found.sessions and found.models:
        return [], ""
    free, filled, left = list(fields), [], []
    for kind, files in _groups(page, found, fields, is_aimed):
        takers = free[:1] if kind == "aimed" else [each for each in free if kind in each["takes"]]
        if takers:
            is_folder = "samples" in takers[0]["takes"]
            filled.append((takers[0]["id"], as_one(page.workspace, files, is_folder)))
            free.remove(takers[0])
        else:
            left += [file.name for file in files]
    return filled, f"This dialog has no use for {listed(left)}." if left else ""


def _groups(
    page: Page, found: Sorted, fields: Sequence[Field], is_aimed: bool
) -> Iterator[tuple[str, list[Path]]]:
    singles = {"tokenizer": found.tokenizers, "profile": found.profiles, "mapping": found.mappings}
    is_for_data = is_aimed and not {*fields[0]["takes"]} <= {"model", "encoder", "session"}
    if is_for_data and not (found.models or found.sessions):
        others = [path for paths in singles.values() for path in paths]
        if found.tensors or len(rest := [*others, *found.weights, *found.unused]) == 1:
            yield "aimed", found.tensors or rest
            found.tensors, singles = [], singles if found.tensors else {}
    yield from (("session", [path]) for path in found.sessions)
    weights = {path.name: path for path in found.weights}
    models = [with_weights(page.workspace, each, weights) for each in found.models]
    takes_encoder = not is_aimed and any("encoder" in each["takes"] for each in fields)
    for each in models:
        if each.path:
            yield "encoder" if takes_encoder and "encoder" in each.name else "model", [each.path]
    yield from ((kind, [path]) for kind, paths in singles.items() for path in paths)
    if found.tensors and any("tensors" in each["takes"] for each in fields):
        yield "tensors", found.tensors
    elif found.tensors:
        yield from sort_tensors(found.tensors, page.model, page.feed.origins.media).items()
