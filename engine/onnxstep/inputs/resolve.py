"""From whatever the user gives to a complete feed."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from onnxstep.errors import InputError, KernelError, suggestion
from onnxstep.inputs.choices import Generated, Tokens, Typed, parse_typed
from onnxstep.inputs.conversion import Target, fit_numbers, read_entry
from onnxstep.inputs.demands import declared_shape
from onnxstep.inputs.feed import Feed, Origins, frozen_copy
from onnxstep.inputs.fitting import fit_value
from onnxstep.inputs.generators import Recipe, choose_recipe, constant, generate
from onnxstep.inputs.matching import listed
from onnxstep.inputs.media import Media
from onnxstep.inputs.roles import Purpose, Role, has_word, purpose_of
from onnxstep.inputs.shapes import fixed_size, size_key
from onnxstep.inputs.sizing import Sizing
from onnxstep.inputs.sources import collect
from onnxstep.inputs.texts import tokenise
from onnxstep.model.graph import Model, ValueType
from onnxstep.model.program import Program
from onnxstep.tensors.files import Entry
from onnxstep.tensors.files.wav import read_wav
from onnxstep.tensors.values import Tensor, Value, describe, tensors_in

PathLike: TypeAlias = str | os.PathLike[str]
InputSource: TypeAlias = (
    Feed | Mapping[str, Value] | PathLike | Sequence[PathLike] | Tensor | Sequence[Tensor] | None
)


def resolve_inputs(
    model: Model,
    given: InputSource = None,
    *,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    fill: bool = False,
    media: Media | None = None,
) -> Feed:
    """Return a value for each input of a model. With nothing given, all are generated.

    In a mapping, a value can also be a path, a `Typed` text or a `Generated` choice. A partial set
    is an error unless `fill` is set. `dims` settles open sizes, by their names in `open_sizes`.
    """
    if not isinstance(seed, int | np.integer):
        raise InputError(f"The seed must be a whole number, not {seed!r}.")
    if not isinstance(dims, Mapping | None):
        raise InputError("Give dims as a dict from names to sizes, such as {'batch': 4}.")
    if isinstance(given, Feed):
        return _refit(model, given, seed, fill)
    resolver = _Resolver(model, _checked_dims(model, dims or {}), media or Media())
    try:
        with model.ledger.open():
            return resolver.resolve(given, seed, fill)
    except (KernelError, MemoryError):
        raise InputError("The inputs are too large for the free memory.") from None


def open_sizes(model: Model) -> dict[str, int]:
    """Return each size that the inputs leave open, with the one that generated inputs get."""
    return Sizing(_purposes(model), {}, {}).sizes


class _Resolver:
    def __init__(self, model: Model, dims: Mapping[str, int], media: Media) -> None:
        self._model, self._graph, self._dims, self._media = model, model.graph, dims, media
        self._values: dict[str, Value] = {}
        self._wanted: dict[str, str | Recipe] = {}  # to generate, with a generator's name or how
        self._origins: dict[str, Entry | Typed | Generated | Tokens] = {}
        self._sizes = dict(dims)
        self._notes: list[str] = []

    def resolve(self, given: object, seed: int, fill: bool) -> Feed:
        sources = collect(self._model, given, fill or bool(self._media.texts))
        self._notes += sources.notes
        # Raw files come last, since the others may settle their sizes.
        for name, source in sorted(sources.by_input.items(), key=lambda pair: _is_raw(pair[1])):
            self._take(name, source)
        media = replace(self._media, texts=(*self._media.texts, *sources.texts))
        tokens = self._take_texts(media.texts)
        self._take_sample_rate(sources.by_input.values())
        self._want_the_missing(fill)
        values = frozen_copy(self._values) | self._generate(seed)
        ordered = {name: values[name] for name in self._graph.inputs if name in values}
        if isinstance(self._model, Program):
            self._notes += self._model.script.check(ordered)
        origins = Origins(
            dict.fromkeys(self._wanted, Generated()) | self._origins, self._dims, media
        )
        notes = tuple(dict.fromkeys(self._notes))
        return Feed(ordered, notes, frozenset(self._wanted), tokens, origins)

    @cached_property
    def _purposes(self) -> dict[str, Purpose]:
        return _purposes(self._model, *self._wanted)

    def _target(self, name: str) -> Target:
        rest = self._sizes, self._media, self._notes, lambda: purpose_of(self._model, name).uses
        return Target(name, self._graph.type_of(name), *rest)

    def _take(self, name: str, source: Value) -> None:
        target = self._target(name)
        if isinstance(source, Entry | Typed | Generated):
            self._origins[name] = source
        if isinstance(source, Generated):
            self._wanted[name] = source.generator
        elif isinstance(source, Typed):
            self._take_typed(target, parse_typed(source.text, target.declared, target.subject))
        else:
            is_file = isinstance(source, Entry)
            self._set(name, read_entry(source, target) if is_file else target.fit(source))

    def _take_typed(self, target: Target, value: Value) -> None:
        if isinstance(value, np.ndarray) and not value.ndim and target.declared.shape:
            one = ValueType("tensor", target.declared.dtype)
            number = fit_value(value, one, target.subject, [], typed=False).item()
            if any(size != 1 for size in target.declared.shape):
                self._wanted[target.name] = constant(number)
                return
        self._set(target.name, fit_numbers(value, target))

    def _take_texts(self, texts: Sequence[str]) -> tuple[tuple[str, ...], ...]:
        if not texts:
            return ()
        made = tokenise(texts, self._model, text_purposes(self._model), self._dims, self._media)
        self._notes += made.notes
        for name, value in made.values.items():
            if name not in self._values and name not in self._wanted:
                self._set(name, self._target(name).fit(value, typed=False))
                self._origins[name] = Tokens()
        return made.tokens

    def _take_sample_rate(self, sources: Iterable[Value]) -> None:
        """A model that is told the rate of its sound gets that of the file."""
        sounds = [x.path for x in sources if isinstance(x, Entry) and x.form == "sound"]
        for name, purpose in _purposes(self._model).items() if sounds else ():
            if purpose.role == Role.SAMPLE_RATE and name not in {*self._values, *self._wanted}:
                rate = self._media.sample_rate or read_wav(sounds[0]).rate
                self._set(name, self._target(name).fit(np.array(rate), typed=False))
                self._notes.append(f"Input '{name}' is {rate:,}, the sound's sample rate.")

    def _set(self, name: str, value: Value) -> None:
        self._values[name] = value
        if isinstance(value, np.ndarray):
            for symbol, size in zip(
                self._graph.type_of(name).shape or (), value.shape, strict=False
            ):
                if isinstance(symbol, str):
                    self._sizes.setdefault(symbol, size)

    def _want_the_missing(self, fill: bool) -> None:
        settled = {*self._values, *self._wanted}
        missing = [name for name in self._graph.required_inputs if name not in settled]
        if settled and not fill:
            optional = [name for name in missing if self._graph.type_of(name).kind == "optional"]
            self._values |= dict.fromkeys(optional)
            self._notes += [f"Input '{name}' is optional, and was left empty." for name in optional]
            if missing := [name for name in missing if name not in optional]:
                them = "it" if len(missing) == 1 else "them"
                model = self._model
                advice = model.script.advice(missing) if isinstance(model, Program) else ""
                raise InputError(
                    f"No value was given for {listed(missing)}.{advice} "
                    f"Give {them} too, or generate {them} with --fill (fill=True in Python)."
                )
        self._wanted |= dict.fromkeys(missing, "auto")

    def _generate(self, seed: int) -> dict[str, Value]:
        if not self._wanted:
            return {}
        shapes = {
            name: value.shape
            for name, value in self._values.items()
            if isinstance(value, np.ndarray) and name in self._purposes
        }
        sizing = Sizing(self._purposes, shapes, self._dims)
        values, said = {}, {}
        for name, how in self._wanted.items():
            purpose = self._purposes[name]
            recipe = how if isinstance(how, Recipe) else choose_recipe(how, purpose, sizing)
            # A stream for each input, so that its values don't depend on which others are given.
            rng = np.random.default_rng([int(seed) % 2**64, self._graph.inputs.index(name)])
            declared = self._graph.type_of(name)
            values[name] = value = generate(declared, purpose, sizing.shape(name), recipe, rng)
            is_empty = not any(x.size for x in tensors_in(value))
            said[name] = f"{describe(value)}, {'empty' if is_empty else recipe.text}"
        self._notes += _generation_notes(said)
        return values


def text_purposes(model: Model) -> dict[str, Purpose]:
    """Return the inputs that a text may give. A program needs a mask only if there is padding."""
    optional = _purposes(model, *model.graph.inputs) if isinstance(model, Program) else {}
    masks = [name for name, each in optional.items() if each.role == Role.MASK]
    return _purposes(model) | {n: optional[n] for n in masks if not has_word(n, "decoder")}


def _purposes(model: Model, *more: str) -> dict[str, Purpose]:
    return {name: purpose_of(model, name) for name in (*model.graph.required_inputs, *more)}


def _is_raw(source: Value) -> bool:
    return isinstance(source, Entry) and source.form == "raw"


def _generation_notes(said: Mapping[str, str]) -> list[str]:
    """Inputs that differ only in a number, as the caches of a model's layers do, share a note."""
    groups: dict[tuple[str, str], list[str]] = {}
    for name, text in said.items():
        groups.setdefault((re.split(r"\d", name)[0], text), []).append(name)
    return [
        f"Generated {listed(names) if len(names) < 3 else _one_of_many(names)}: {text}."
        for (_, text), names in groups.items()
    ]


def _one_of_many(names: Sequence[str]) -> str:
    return f"'{names[0]}' and {len(names) - 1} more like it"


def _checked_dims(model: Model, dims: Mapping[str, int]) -> dict[str, int]:
    known = {
        size_key(name, axis, size): None
        for name, purpose in (_purposes(model) if dims else {}).items()
        for axis, size in enumerate(declared_shape(purpose))
        if fixed_size(size) is None
    }
    for key, size in dims.items():
        if key not in known:
            choices = f"The open sizes are {listed(known)}." if known else "Their sizes are fixed."
            hint = suggestion(str(key), known)
            raise InputError(f"No input has a size named '{key}'.{hint} {choices}")
        if not isinstance(size, int | np.integer) or size < 0:
            raise InputError(f"The size of '{key}' must be a whole number, not {size!r}.")
    return {key: int(size) for key, size in dims.items()}


def _refit(model: Model, feed: Feed, seed: int, fill: bool) -> Feed:
    """Return a feed as it is, unless it was made for a model with other inputs."""
    graph = model.graph
    shared = {name: value for name, value in feed.values.items() if name in graph.inputs}
    changes: list[str] = []
    if len(shared) == len(feed.values) and all(name in shared for name in graph.required_inputs):
        for name, value in shared.items():
            fit_value(value, graph.type_of(name), f"Input '{name}'", changes)
        if not changes:
            return feed
    fitted = resolve_inputs(model, shared or feed.values, seed=seed, fill=fill)
    generated = fitted.generated | (feed.generated & shared.keys())
    return replace(fitted, notes=feed.notes + fitted.notes, generated=generated, tokens=feed.tokens)
