"""Changes some of a set of inputs, or their options, and keeps the rest as it is."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from onnxstep.errors import InputError
from onnxstep.inputs.choices import Generated, Tokens, Typed
from onnxstep.inputs.columns import split_columns
from onnxstep.inputs.feed import Feed
from onnxstep.inputs.matching import entry_for
from onnxstep.inputs.media import Media
from onnxstep.inputs.resolve import open_sizes, resolve_inputs, text_purposes
from onnxstep.inputs.roles import Role, purpose_of
from onnxstep.inputs.shapes import fixed_size, size_key
from onnxstep.inputs.sources import Mixed, Sources, collect
from onnxstep.inputs.texts import tokenise
from onnxstep.model.graph import Model
from onnxstep.tensors.files import Entry
from onnxstep.tensors.files.reader import file_entries
from onnxstep.tensors.values import Value, describe

_RESIZED = ("picture", "sound", "raw")  # what is read to suit the open sizes and the options
_BESIDE_IDS = (Role.MASK, Role.SEGMENTS, Role.POSITIONS, Role.LENGTH)


@dataclass(frozen=True)
class Revision:
    named: Mapping[str, Value] = field(default_factory=dict)  # as for `resolve_inputs`
    files: Sequence[Path] = ()
    dims: Mapping[str, int] = field(default_factory=dict)  # only those that change
    media: Media | None = None
    restored: Collection[str] = ()  # inputs that go back to the model's own value
    reseeds: bool = False


def revised(model: Model, feed: Feed, revision: Revision, seed: int) -> Feed:
    """Return a feed with what is new, in which all else is as it was, or is made the same way."""
    old, new = feed.origins, collect(model, Mixed(revision.named, revision.files), fill=True)
    new.by_input = _rewritten(model, feed) | new.by_input
    media = _media(model, feed, revision, new)
    dims = _dims(model, feed, new.by_input, revision.dims, bool(media.texts))
    has_new_text = bool(media.texts) and media.texts != old.media.texts
    from_text = _made_from_text(model, dims, media) if has_new_text else set()
    is_changed = bool(new.by_input or revision.dims or revision.reseeds or has_new_text)
    rereads = bool(revision.dims) or replace(media, texts=()) != replace(old.media, texts=())
    sources, kept = dict(new.by_input), set()
    for name, value in feed.values.items():
        origin = old.by_input.get(name)
        if name in sources or name in from_text or name in revision.restored:
            continue
        if isinstance(origin, Tokens) and media.texts:
            continue
        is_reread = isinstance(origin, Entry) and origin.form in _RESIZED and rereads
        if isinstance(origin, Typed | Generated) or is_reread:
            sources[name] = origin
        elif name in feed.generated and is_changed:
            sources[name] = Generated()
        else:
            sources[name] = value
            kept.add(name)
    made = resolve_inputs(model, sources, dims=dims, seed=seed, fill=True, media=media)
    _check_sizes(model, feed, made, revision.dims, new.by_input.keys() | from_text)
    files = {name: x for name in kept if isinstance(x := old.by_input.get(name), Entry)}
    # A saved session has its tokens' labels, but not the text.
    has_same_ids = kept >= feed.values.keys() - feed.generated
    return replace(
        made,
        notes=(*new.notes, *made.notes),
        generated=made.generated | (feed.generated & kept),
        tokens=made.tokens or (feed.tokens if has_same_ids else ()),
        origins=replace(made.origins, by_input={**made.origins.by_input, **files}),
    )


def _media(model: Model, feed: Feed, revision: Revision, new: Sources) -> Media:
    """A text is over once the ids that it gave are replaced."""
    old = feed.origins
    media = revision.media or old.media
    replaced = (name for name in new.by_input if isinstance(old.by_input.get(name), Tokens))
    is_over = any(purpose_of(model, name).role not in _BESIDE_IDS for name in replaced)
    is_over = is_over and media.texts == old.media.texts
    return replace(media, texts=tuple(new.texts) or (() if is_over else media.texts))


def _made_from_text(model: Model, dims: Mapping[str, int], media: Media) -> set[str]:
    return set(tokenise(media.texts, model, text_purposes(model), dims, media).values)


def current_sizes(model: Model, feed: Feed) -> dict[str, int]:
    """Return the open sizes, as a feed has them."""
    sizes = open_sizes(model)
    for name, value in feed.values.items():
        sizes |= {key: size for key, size in _sizes_of(model, name, value).items() if key in sizes}
    return sizes


def _sizes_of(model: Model, name: str, value: Value) -> dict[str, int]:
    shape = value.shape if isinstance(value, np.ndarray) else ()
    pairs = enumerate(zip(model.graph.type_of(name).shape or (), shape, strict=False))
    return {size_key(name, axis, x): size for axis, (x, size) in pairs if fixed_size(x) is None}


def _dims(
    model: Model, feed: Feed, new: Mapping[str, Value], changed: Mapping[str, int], has_text: bool
) -> dict[str, int]:
    """Earlier sizes hold, but for those that a new value settles by itself."""
    earlier = dict(feed.origins.dims)
    for name in () if has_text else feed.generated - feed.origins.by_input.keys():
        earlier |= _sizes_of(model, name, feed.values[name])  # all that a saved session has of them
    for name, source in new.items():
        is_resized = isinstance(source, Entry) and source.form in _RESIZED
        is_number = isinstance(source, Typed) and len(source.text.replace(",", " ").split()) == 1
        if not (isinstance(source, Generated) or is_number or is_resized):
            for axis, size in enumerate(model.graph.type_of(name).shape or ()):
                earlier.pop(size_key(name, axis, size), None)
    return earlier | dict(changed)


def _rewritten(model: Model, feed: Feed) -> dict[str, Entry]:
    """Return the entries of the inputs whose files have been written again since they were read."""
    found = {}
    for name, old in feed.origins.by_input.items():
        if (
            isinstance(old, Entry)
            and old.path.is_file()
            and old.path.stat().st_mtime > feed.origins.read_at
        ):
            entries = file_entries(old.path)
            entries = split_columns(model.graph, entries[0]) if len(entries) == 1 else entries
            same = [each for each in entries if each.stored_name == old.stored_name]
            found[name] = entry_for(model.graph, name, same or entries)
    return found


def _check_sizes(
    model: Model, before: Feed, after: Feed, asked: Mapping[str, int], new: Collection[str]
) -> None:
    """Refuse values that stay as they were, if a size that they share has changed."""
    was: dict[str, int] = {}
    wanted = dict(asked)
    for name in new:
        was |= _sizes_of(model, name, before.values.get(name))
        wanted = _sizes_of(model, name, after.values.get(name)) | wanted
    for name, value in after.values.items():
        for key, size in _sizes_of(model, name, value).items():
            is_tied = key in asked or (name not in new and was.get(key) == size)
            if is_tied and wanted.get(key, size) != size and name not in after.generated:
                raise InputError(
                    f"'{key}' can't be {wanted[key]:,}, since input '{name}' is {describe(value)}. "
                    "Give that input other values too, or generate it."
                )
