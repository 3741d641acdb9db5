"""Joins the sequences and maps that a dump holds item by item, as `name/0` or `name/key`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from onnxstep.model.graph import Graph
from onnxstep.tensors.files import Entry
from onnxstep.tensors.values import Value


def with_containers(
    entries: Mapping[str, Entry], graph: Graph, ours: Callable[[str], Value]
) -> dict[str, Entry]:
    """Return the entries, with one in place of the items of each of our sequences and maps."""
    # A recorded module calls its result `output`.
    owners = {"output": graph.outputs[0]} if len(graph.outputs) == 1 else {}
    found: dict[str, Entry] = {}
    items: dict[str, dict[str, Entry]] = {}
    for key, entry in entries.items():
        starts = [
            key[:i] for i, letter in enumerate(key) if letter == "/" and not graph.defines(key)
        ]
        names = (s for s in starts if owners.get(s, s) in graph.producers and s not in entries)
        start = next((s for s in names if isinstance(ours(owners.get(s, s)), list | dict)), None)
        if start is None:
            found[key] = entry
            continue
        parts = items.setdefault(start, {})
        parts[key[len(start) + 1 :]] = entry
        read = partial(_assembled, ours(owners.get(start, start)), parts)
        found.setdefault(start, replace(entry, form="array", load=read))
    return found


def _assembled(ours: Value, parts: Mapping[str, Entry]) -> Value:
    if isinstance(ours, dict):
        keys = {str(key): key for key in ours}
        return {keys.get(key, key): entry.read() for key, entry in parts.items()}
    rows: dict[str, dict[str, Entry]] = {}
    for key, entry in parts.items():
        index, _, rest = key.partition("/")
        rows.setdefault(index, {})[rest] = entry
    ordered = [rows[index] for index in sorted(rows, key=lambda each: (len(each), each))]
    like = ours[0] if ours and isinstance(ours[0], dict) else {}
    return [row[""].read() if "" in row else _assembled(like, row) for row in ordered]
