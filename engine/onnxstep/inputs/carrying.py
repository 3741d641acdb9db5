"""Keeps what it can of a set of inputs for a model that has changed."""

from dataclasses import replace

from onnxstep.errors import InputError
from onnxstep.inputs.choices import Typed
from onnxstep.inputs.feed import Feed, Origins
from onnxstep.inputs.fitting import fit_value
from onnxstep.inputs.resolve import open_sizes, resolve_inputs
from onnxstep.model.graph import Model
from onnxstep.tensors.values import Value


def carried_feed(feed: Feed, model: Model, seed: int) -> tuple[Feed, list[str]]:
    """Return a feed with the values that still fit, and a note on each given one that doesn't.

    The other inputs are generated. If they can't be, the feed lacks them and its notes say why.
    """
    graph, names = model.graph, _new_names(feed, model)
    values: dict[str, Value] = {}
    lost, changes = [], [f"Input '{old}' is now '{new}'." for old, new in names.items()]
    for old, value in feed.values.items():
        name = names.get(old, old)
        try:
            if name not in graph.inputs:
                raise InputError("The model has no such input.")
            values[name] = fit_value(value, graph.type_of(name), f"Input '{name}'", changes)
        except InputError as error:
            is_typed = isinstance(feed.origins.by_input.get(old), Typed)
            lost += (
                []
                if old in feed.generated and not is_typed
                else [f"Input '{old}' no longer applies. {error}"]
            )
    if not changes and values.keys() == {*feed.values, *graph.required_inputs}:
        return feed, []
    generated = {names.get(old, old) for old in feed.generated} & values.keys()
    try:
        filled = resolve_inputs(model, values, seed=seed, fill=True)
    except InputError as error:
        filled = Feed(values, (str(error),))
    return replace(
        filled,
        notes=(*changes, *filled.notes),
        generated=filled.generated | generated,
        tokens=() if lost else feed.tokens,
        origins=_carried_origins(feed, filled, model, names, values),
    ), lost


def _carried_origins(
    old: Feed, filled: Feed, model: Model, names: dict[str, str], kept: dict[str, Value]
) -> Origins:
    renamed = {names.get(name, name): origin for name, origin in old.origins.by_input.items()}
    by_input = {**filled.origins.by_input, **{x: renamed[x] for x in kept if x in renamed}}
    sizes = open_sizes(model) if old.origins.dims else {}
    dims = {key: size for key, size in old.origins.dims.items() if key in sizes}
    return replace(old.origins, by_input=by_input, dims=dims)


def _new_names(feed: Feed, model: Model) -> dict[str, str]:
    """An export may rename an input, as from "input.1". A model's only input is the same one."""
    gone = [name for name in feed.values if name not in model.graph.inputs]
    new = [name for name in model.graph.required_inputs if name not in feed.values]
    return {gone[0]: new[0]} if len(gone) == len(new) == len(feed.values) == 1 else {}
