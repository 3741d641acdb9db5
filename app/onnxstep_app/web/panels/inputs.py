"""The Inputs dialog: for each input a file, typed values or a generator, and the open sizes."""

import os
from typing import Any, get_args

from dash import ALL, Input, Output, State, callback, dcc, html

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
from onnxstep_app.web.commands import run_command
from onnxstep_app.web.controls import (
    busy,
    choice_field,
    form,
    heading,
    labelled,
    path_field,
    text_field,
)
from onnxstep_app.web.dialogs import dialog
from onnxstep_app.web.messages import in_page_words
from onnxstep_app.web.page import Page
from onnxstep_app.web.paths import typed_path

KEEP = "keep"


@dialog("inputs", "Inputs")
def inputs_dialog(page: Page) -> html.Form:
    scenario = page.cursor.run.scenario
    rows = [_row(page, *each) for each in enumerate(page.model.graph.required_inputs)]
    sizes = [text_field(_id(f"size {name}"), name, size) for name, size in _sizes(page).items()]
    kinds = ".npz, .json, .safetensors or a folder"
    settings = [
        text_field(_id("seed"), "Seed", scenario.seed),
        text_field(_id("max_iterations"), "Iteration limit", scenario.max_iterations),
    ]
    fields = [
        html.Div(rows or html.P("This model takes no inputs."), className="input-rows"),
        path_field(_id("file"), "Or all from one file", placeholder=kinds),
        heading("Open sizes and settings"),
        html.Div([*sizes, *settings], className="fields"),
        _media_fields(),
        html.Div([html.P(in_page_words(x)) for x in page.feed.notes[:8]], className="muted"),
    ]
    return form("inputs", fields, "Apply and restart")


@callback(
    Output("inputs-error", "children"),
    Input("inputs-submit", "n_clicks"),
    State({"inputs-field": ALL}, "id"),
    State({"inputs-field": ALL}, "value"),
    running=busy("inputs"),
    prevent_initial_call=True,
)
def submit_inputs(_: int, ids: list[dict[str, str]], values: list[str]) -> str:
    fields = {id["inputs-field"]: value for id, value in zip(ids, values, strict=True)}
    return run_command(set_inputs, fields)


def _id(name: str) -> dict[str, str]:
    return {"inputs-field": name}


def _row(page: Page, index: int, name: str) -> html.Div:
    feed = page.feed
    is_given = name in feed.values and name not in feed.generated
    options = [(KEEP, "Keep as it is")] * (name in feed.values)
    options += [(each, f"Generate: {each}") for each in GENERATORS]
    types = [str(page.model.graph.type_of(name))]
    types += [describe(feed.values[name])] if name in feed.values else []
    source = KEEP if is_given else "auto"
    children = [
        html.Strong(name, className="clipped", title=name),
        html.Span(", now ".join(dict.fromkeys(types)), className="mono muted"),
        choice_field(
            _id(f"how {index}"), f"Source of {name}", options, source, is_label_shown=False
        ),
        path_field(
            _id(f"value {index}"),
            f"Value of {name}",
            placeholder="or type values, or drop a file",
            is_label_shown=False,
        ),
    ]
    return html.Div(children, className="input-row")


def _sizes(page: Page) -> dict[str, int]:
    """Return the open sizes, as the current inputs have them."""
    graph, sizes = page.model.graph, open_sizes(page.model)
    for name, value in page.feed.values.items():
        pairs = zip(graph.type_of(name).shape or (), getattr(value, "shape", ()), strict=False)
        actual = {size_key(name, axis, declared): n for axis, (declared, n) in enumerate(pairs)}
        sizes |= {key: size for key, size in actual.items() if key in sizes}
    return sizes


def _media_fields() -> html.Details:
    layouts = [("", "From the shape"), ("nchw", "NCHW"), ("nhwc", "NHWC")]
    scalings = [(name, name) for name in get_args(Normalisation)]
    text = dcc.Textarea("", id=_id("text"), rows=2, spellCheck=False)
    options = [
        choice_field(_id("layout"), "Picture layout", layouts),
        choice_field(_id("normalise"), "Pixel scaling", scalings),
        choice_field(_id("bgr"), "Colour order", [("", "RGB"), ("bgr", "BGR")]),
        choice_field(_id("crop"), "Resizing", [("", "Stretch"), ("crop", "Crop")]),
        text_field(_id("sample_rate"), "Sample rate", placeholder="The file's"),
    ]
    children = [
        html.Summary("Text, pictures and sound"),
        labelled(_id("text"), "Text to tokenise", text, hint="Each line is one row of the batch."),
        path_field(_id("tokenizer"), "tokenizer.json", placeholder="The one beside the model"),
        html.Div(options, className="fields"),
    ]
    return html.Details(children, className="more")


def set_inputs(page: Page, fields: dict[str, Any]) -> str:
    limit = _whole(fields["max_iterations"], "The iteration limit")
    media, seed = _media(fields), _whole(fields["seed"], "The seed")
    # A size that was left alone stays open, so that a file or a text can settle it.
    sizes = {name: _whole(fields[f"size {name}"], f"'{name}'") for name in _sizes(page)}
    given = _given(page, fields, bool(media.texts))
    is_generated = isinstance(given, dict) and all(isinstance(v, Generated) for v in given.values())
    before = {} if is_generated and not media.texts else _sizes(page)
    dims = {name: size for name, size in sizes.items() if size != before.get(name)}
    feed = resolve_inputs(page.model, given, dims=dims, seed=seed, fill=True, media=media)
    dropped = page.workspace.restart_with(inputs=feed, seed=seed, max_iterations=limit)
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
