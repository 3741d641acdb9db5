"""The Inputs dialog: for each input a file, typed values or a generator, and the open sizes."""

import os
from typing import Any, get_args

from onnxstep.errors import InputError
from onnxstep.inputs import (
    GENERATORS,
    Generated,
    InputSource,
    Media,
    Normalisation,
    Typed,
    open_sizes,
    resolve_inputs,
    size_key,
)
from onnxstep.tensors import describe
from onnxstep_app.web import parts
from onnxstep_app.web.elements import Element, button, choice, does, el, field, form, heading
from onnxstep_app.web.page import Page
from onnxstep_app.web.paths import path_field, typed_path

KEEP = "keep"


@parts.dialog("inputs", "Inputs")
def inputs_dialog(page: Page) -> Element:
    whole = path_field("file", "All inputs", placeholder=".npz, .json, .safetensors or a folder")
    rows = [_row(page, *each) for each in enumerate(page.model.graph.required_inputs)]
    sizes = [
        field(name, el("input", name=f"size {name}", value=size, inputMode="numeric"))
        for name, size in _sizes(page).items()
    ]
    seed = el("input", name="seed", value=page.cursor.run.scenario.seed, inputMode="numeric")
    return form(
        does("set_inputs"),
        el(".input-rows", rows or el("p.muted", "This model takes no inputs.")),
        field("Or all from one file", whole),
        heading("For generated inputs"),
        el(".fields", sizes, field("Seed", seed)),
        _media_fields(),
        el(".muted", [el("p", note) for note in page.feed.notes[:8]]),
        el(".buttons", button("Apply and restart", type="submit", classes="primary")),
    )


def _row(page: Page, index: int, name: str) -> Element:
    feed = page.feed
    is_given = name in feed.values and name not in feed.generated
    options = [(KEEP, "Keep as it is")] * (name in feed.values)
    options += [(each, f"Generate: {each}") for each in GENERATORS]
    types = [str(page.model.graph.type_of(name))]
    types += [describe(feed.values[name])] if name in feed.values else []
    return el(
        ".input-row",
        el("strong.clipped", name, title=name),
        el("span.clipped.mono.muted", ", now ".join(dict.fromkeys(types))),
        choice(
            options,
            name=f"how {index}",
            value=KEEP if is_given else "auto",
            aria_label=f"Source of {name}",
        ),
        path_field(
            f"value {index}", f"Value of {name}", placeholder="or type values, or drop a file"
        ),
    )


def _sizes(page: Page) -> dict[str, int]:
    """Return the open sizes, as the current inputs have them."""
    graph, sizes = page.model.graph, open_sizes(page.model)
    for name, value in page.feed.values.items():
        pairs = zip(graph.type_of(name).shape or (), getattr(value, "shape", ()), strict=False)
        actual = {size_key(name, axis, declared): n for axis, (declared, n) in enumerate(pairs)}
        sizes |= {key: size for key, size in actual.items() if key in sizes}
    return sizes


def _media_fields() -> Element:
    layouts = [("", "From the shape"), ("nchw", "NCHW"), ("nhwc", "NHWC")]
    tokenizer = path_field("tokenizer", "Tokenizer", placeholder="The one beside the model")
    return el(
        "details.more",
        el("summary", "Text, pictures and sound"),
        field(
            "Text to tokenise",
            el("textarea", name="text", rows=2),
            "Each line is one row of the batch.",
        ),
        field("tokenizer.json", tokenizer),
        el(
            ".fields",
            field("Picture layout", choice(layouts, name="layout")),
            field(
                "Pixel scaling", choice([(n, n) for n in get_args(Normalisation)], name="normalise")
            ),
            field("Colour order", choice([("", "RGB"), ("bgr", "BGR")], name="bgr")),
            field("Resizing", choice([("", "Stretch"), ("crop", "Crop")], name="crop")),
            field("Sample rate", el("input", name="sample_rate", placeholder="The file's")),
        ),
    )


@parts.command("set_inputs")
def set_inputs(page: Page, **fields: Any) -> str:
    media, seed = _media(fields), _whole(fields["seed"], "The seed")
    # A size that was left alone stays open, so that a file or a text can settle it.
    sizes = {name: _whole(fields[f"size {name}"], f"'{name}'") for name in _sizes(page)}
    given = _given(page, fields, bool(media.texts))
    is_generated = isinstance(given, dict) and all(isinstance(v, Generated) for v in given.values())
    before = {} if is_generated and not media.texts else _sizes(page)
    dims = {name: size for name, size in sizes.items() if size != before.get(name)}
    feed = resolve_inputs(page.model, given, dims=dims, seed=seed, fill=True, media=media)
    dropped = page.workspace.restart_with(inputs=feed, seed=seed)
    return " ".join([*feed.notes[:4], *dropped])


def _given(page: Page, fields: dict[str, Any], has_text: bool) -> InputSource:
    if fields["file"].strip():
        return typed_path(fields["file"])
    given: dict[str, object] = {}
    for index, name in enumerate(page.model.graph.required_inputs):
        text, how = fields[f"value {index}"].strip(), fields[f"how {index}"]
        if text:
            given[name] = typed_path(text) if os.path.lexists(typed_path(text)) else Typed(text)
        elif not has_text or how not in (KEEP, "auto"):
            given[name] = page.feed.values[name] if how == KEEP else Generated(how)
    return given


def _media(fields: dict[str, Any]) -> Media:
    rate = fields["sample_rate"].strip()
    return Media(
        texts=tuple(line for line in fields["text"].splitlines() if line.strip()),
        tokenizer=typed_path(fields["tokenizer"]) if fields["tokenizer"].strip() else None,
        layout=fields["layout"] or None,
        normalise=fields["normalise"],
        bgr=bool(fields["bgr"]),
        crop=bool(fields["crop"]),
        sample_rate=_whole(rate, "The sample rate") if rate else None,
    )


def _whole(text: str, subject: str) -> int:
    if not text.strip().isdecimal():
        raise InputError(f"{subject} must be a whole number, not '{text}'.")
    return int(text)
