"""Decides which of the values in files goes to which input: by name, or else by position."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from onnxstep import wording
from onnxstep.errors import InputError, suggestion
from onnxstep.model.graph import Graph
from onnxstep.tensors.files import Entry
from onnxstep.tensors.values import Value

# What numpy.savez and ONNX's test layout call values that have no name.
_NUMBERED = re.compile(r"(?:arr|input)_(\d{1,6})")
LISTED = 8
listed = partial(wording.listed, most=LISTED)  # the user may have to pick one


def match_entries(
    graph: Graph, entries: Sequence[Entry], taken: Collection[str], fill: bool, notes: list[str]
) -> dict[str, Entry]:
    """Return entries by input. `taken` holds the inputs that already have a value."""
    entries = _with_containers_joined(graph, entries)
    matched, rest = _by_name(graph, entries, taken, notes)
    missing = [name for name in graph.required_inputs if name not in {*matched, *taken}]
    if not rest:
        return matched
    nameless = [entry for entry in rest if _is_positional(entry)]
    if len(missing) == 1 and not matched and (len(rest) == 1 or _is_container(graph, missing[0])):
        nameless = rest = [entry_for(graph, missing[0], rest)]
    if nameless and (missing or not matched):
        by_position = _by_position(graph, nameless, missing)
        notes += _position_notes(by_position, len(graph.required_inputs))
        matched |= by_position
        rest = [entry for entry in rest if entry not in nameless]
    is_short = any(name not in matched for name in missing)
    if rest and (not (matched or taken) or (is_short and not fill)):
        raise InputError(no_such_inputs(graph, [entry.name for entry in rest]))
    if rest:
        notes.append(f"Ignored {listed(e.name for e in rest)}: the model has no such input.")
    return matched


def entry_for(graph: Graph, name: str, entries: Sequence[Entry]) -> Entry:
    """Return the entry that a file means for one input."""
    entries = _with_containers_joined(graph, entries)
    for same in (str, plain_name):
        if len(found := [each for each in entries if same(each.name) == same(name)]) == 1:
            return found[0]
    kind, first = graph.type_of(name).kind, entries[0]
    if kind == "map" and first.stored_name is not None and first.form != "proto":
        return _joined(name, kind, {entry.name: entry for entry in entries})
    if len(entries) == 1:
        return first
    if kind == "sequence":
        return _joined(name, kind, {str(place): entry for place, entry in enumerate(entries)})
    names = [entry.name for entry in entries]
    raise InputError(
        f"'{first.path}' holds {listed(names)}, and none is named '{name}'."
        f"{suggestion(name, names)}"
    )


def no_such_inputs(graph: Graph, names: Sequence[str]) -> str:
    known = f"Its inputs are {listed(graph.required_inputs)}." if graph.required_inputs else ""
    hint = suggestion(names[0], graph.inputs)
    return f"The model has no input named {listed(names, last='or')}.{hint} {known}".rstrip()


def plain_name(name: str) -> str:
    """Return what is left of a name once it has been made a file's or a column's."""
    return re.sub(r"[\W_]+", "_", name).strip("_").lower() or name


def _by_name(
    graph: Graph, entries: Sequence[Entry], taken: Collection[str], notes: list[str]
) -> tuple[dict[str, Entry], list[Entry]]:
    names = {entry: _input_named(graph, entry.name) for entry in entries}
    # Keras calls its inputs input_1 and input_2, which a test folder stores as input_0 and input_1.
    numbered = [entry for entry in entries if _number(entry) is not None and not entry.stored_name]
    if not all(names[entry] for entry in numbered):
        names |= dict.fromkeys(numbered)
    matched: dict[str, Entry] = {}
    for entry, name in names.items():
        if name in matched:
            raise InputError(
                f"Input '{name}' is given twice, in '{matched[name].path}' and in '{entry.path}'. "
                f"Choose one with {name}=PATH."
            )
        if name in taken:
            notes.append(f"Ignored '{entry.name}' in '{entry.path}': it is given separately.")
        elif name is not None:
            matched[name] = entry
    return matched, [entry for entry, name in names.items() if name is None]


def _input_named(graph: Graph, name: str) -> str | None:
    if name in graph.inputs:
        return name
    plain = plain_name(name)
    spellings = {each: (each, each.removesuffix(":0")) for each in graph.required_inputs}
    alike = [each for each, forms in spellings.items() if plain in map(plain_name, forms)]
    return alike[0] if len(alike) == 1 else None


def _number(entry: Entry) -> int | None:
    names = [entry.path.stem, entry.name] if entry.form == "proto" else [entry.name]
    return next((int(match[1]) for name in names if (match := _NUMBERED.fullmatch(name))), None)


def _is_positional(entry: Entry) -> bool:
    return entry.stored_name is None or _number(entry) is not None


def _by_position(graph: Graph, entries: list[Entry], missing: list[str]) -> dict[str, Entry]:
    numbers = [number for number in map(_number, entries) if number is not None]
    is_numbered = len(set(numbers)) == len(entries)
    if is_numbered and len({entry.path for entry in entries}) == 1:
        entries = sorted(entries, key=lambda entry: _number(entry) or 0)
        numbers.sort()
    for names in (missing, graph.inputs):
        if len(entries) == len(names) and (names is missing or len(missing) > 0):
            return dict(zip(names, entries, strict=True))
    if len(entries) > len(missing):
        raise InputError(
            f"There are {len(entries)} values to match by position "
            f"({listed(each.name for each in entries)}), but the model takes "
            f"{listed(missing) or 'no more'}. Say which is which with NAME=PATH."
        )
    required = graph.required_inputs
    if is_numbered and all(n < len(required) and required[n] in missing for n in numbers):
        return {required[number]: entry for number, entry in zip(numbers, entries, strict=True)}
    if entries[0].form == "picture":  # which is not for the token ids that may come first
        missing = sorted(missing, key=lambda name: len(graph.type_of(name).shape or ()) < 3)
    return dict(zip(missing, entries, strict=False))


def _position_notes(matched: dict[str, Entry], input_count: int) -> list[str]:
    pairs = [(name, entry) for name, entry in matched.items() if entry.name != name]
    if input_count == 1:
        pairs = [(name, entry) for name, entry in pairs if not _is_positional(entry)]
    said = [f"'{entry.name}' as '{name}'" for name, entry in pairs]
    more = f" and {len(said) - LISTED} more" if len(said) > LISTED else ""
    return [f"Matched by position: {', '.join(said[:LISTED])}{more}."] if said else []


def _is_container(graph: Graph, name: str) -> bool:
    return graph.type_of(name).kind in ("sequence", "map")


def _with_containers_joined(graph: Graph, entries: Sequence[Entry]) -> list[Entry]:
    """Put `name/0` and `name/key`, as `run -o` saves them, together again."""
    result = list(entries)
    for name in filter(lambda name: _is_container(graph, name), graph.inputs):
        parts = {
            entry.name.removeprefix(f"{name}/"): entry
            for entry in result
            if entry.name.startswith(f"{name}/") and entry.name not in graph.inputs
        }
        if parts:
            result = [entry for entry in result if entry not in parts.values()]
            result.append(_joined(name, graph.type_of(name).kind, parts))
    return result


def _joined(name: str, kind: str, parts: dict[str, Entry]) -> Entry:
    def load() -> Value:
        if kind == "map":
            return {key: entry.read() for key, entry in parts.items()}
        return [parts[key].read() for key in sorted(parts, key=lambda key: (len(key), key))]

    first = next(iter(parts.values()))
    form = first.form if first.form == "array" else "numbers"
    return replace(first, stored_name=name, form=form, load=load)
