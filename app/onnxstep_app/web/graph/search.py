"""Finds groups, steps and tensors by name, operator or shape, in every graph of a model."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from onnxstep.model import ValueType, scoped_name
from onnxstep_app.web.graph.graph_cache import Sheet
from onnxstep_app.web.graph.labels import shape_label

_PAGE = 200  # results
_SHAPE = re.compile(r"[\w?]+(×[\w?]+)+|\d+")

# How well a word fits, best first.
_EXACT, _OPERATOR, _LEVEL, _NAME, _TENSOR = range(5)


class _Entry(NamedTuple):
    item: int | None  # a weight's is the first step that reads it
    title: str
    name: str
    tensors: tuple[str, ...]
    is_weight: bool = False


def search(
    query: str, sheets: Sequence[tuple[Sheet, Mapping[str, ValueType]]], start: int = 0
) -> dict[str, Any]:
    """Return a page of what fits every word: the best fits first, and those in running order."""
    words = _words(query)
    found: list[tuple[int, int, Sheet, _Entry, Mapping[str, ValueType]]] = []
    for sheet, types in sheets if words else ():
        for entry in _entries(sheet):
            if (rank := _rank(entry, words, types)) is not None:
                found.append((rank, len(found), sheet, entry, types))
    found.sort(key=lambda match: match[:2])
    matches = [_json(*match[2:]) for match in found[start : start + _PAGE]]
    return {"total": len(found), "matches": matches}


def _words(query: str) -> list[str]:
    """Shapes may be typed as 4x32, 4×32, 4,32 or (4, 32)."""
    text = re.sub(r"\s*[×,]\s*|(?<=[\d?])\s*[x*]\s*(?=[\d?])", "×", query.lower())
    text = re.sub(r"(?<!\S)[\[(]([\w?×]+)[\])](?!\S)", r"\1", text)
    return [word for word in (each.strip("×") for each in text.split()) if word]


def _entries(sheet: Sheet) -> Iterator[_Entry]:
    catalogue, graph = sheet.catalogue, sheet.graph
    for number in catalogue.walk(catalogue.root):
        item = catalogue.items[number]
        if item.kind == "node":
            node = graph.steps[number]
            yield _Entry(number, node.op, scoped_name(node), node.outputs)
        elif item.kind in ("input", "output"):
            yield _Entry(number, item.kind.capitalize(), item.name, (item.name,))
        elif item.kind == "group" and number != catalogue.root:
            path = [catalogue.items[each] for each in catalogue.lineage(number)[1:]]
            names = [each.name for each in (*path, item) if each.kind == "group"]
            yield _Entry(number, "Group", "/".join(names), ())
    constants = {node.outputs[0]: node for node in graph.nodes if node.is_constant}
    for name in graph.weights:
        readers, constant = graph.consumers.get(name), constants.get(name)
        title = "Constant" if constant else "Weight"
        is_used = readers or name in graph.outputs
        yield _Entry(
            graph.positions[readers[0]] if readers else None,
            title if is_used else f"Unused {title.lower()}",
            scoped_name(constant) if constant and constant.stored_name else name,
            (name,),
            is_weight=True,
        )


def _rank(entry: _Entry, words: list[str], types: Mapping[str, ValueType]) -> int | None:
    total = 0
    for word in words:
        fit = _fit(entry, word, types)
        if fit is None:
            return None
        total += fit
    return total


def _fit(entry: _Entry, word: str, types: Mapping[str, ValueType]) -> int | None:
    title, name = entry.title.lower(), entry.name.lower()
    tensors = [tensor.lower() for tensor in entry.tensors]
    if word in (title, name) or word in tensors or name.endswith(f"/{word}"):
        return _EXACT
    if pattern := _shape_pattern(word):
        shapes = [shape_label(types[each]).lower() for each in entry.tensors if each in types]
        if any(map(pattern.search, shapes)):
            return _EXACT if word in shapes else _NAME
    if word in title:
        return _OPERATOR
    if word in name:
        # So that "layer.2" puts what is in that layer before what is in "layer.20".
        return _LEVEL if f"/{word}/" in f"/{name}" else _NAME
    return _TENSOR if any(word in tensor for tensor in tensors) else None


@lru_cache(64)
def _shape_pattern(word: str) -> re.Pattern[str] | None:
    """Match these sizes in a row. A symbolic one may be cut short, as it is on the edges."""
    if not _SHAPE.fullmatch(word):
        return None
    sizes = [size if size.isdigit() else f"{re.escape(size)}[^×]*" for size in word.split("×")]
    return re.compile(f"(^|×){'×'.join(sizes)}(×|$)")


def _json(sheet: Sheet, entry: _Entry, types: Mapping[str, ValueType]) -> dict[str, Any]:
    kind = types.get(entry.tensors[0]) if entry.tensors else None
    return {
        "graph": sheet.id,
        "item": entry.item,
        "tensor": sheet.catalogue.tensors[entry.tensors[0]] if entry.is_weight else None,
        "address": sheet.prefix + entry.tensors[0] if entry.is_weight else None,
        "title": entry.title,
        "name": sheet.prefix + entry.name,
        "shape": shape_label(kind) if kind else "",
    }
