"""The Inputs dialog: for each input a file, typed values or a generator, and the open sizes."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from dash import ALL, Input, Output, State, callback, dcc, html

from onnxstep.errors import InputError
from onnxstep.inputs import (
    GENERATORS,
    Feed,
    Generated,
    Media,
    Normalisation,
    Revision,
    Tokens,
    Typed,
    current_sizes,
    revised,
)
from onnxstep.tensors import Entry, Value, describe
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
from onnxstep_app.web.drops.placing import waiting
from onnxstep_app.web.messages import in_page_words
from onnxstep_app.web.page import Page
from onnxstep_app.web.paths import typed_path
from onnxstep_app.web.restarting import restart

KEEP, DEFAULT = "keep", "default"
MOST_OPTIONAL = 8  # an old model lists every weight as an input

Fields = dict[str, str]


@dialog("inputs", "Inputs")
def inputs_dialog(page: Page) -> html.Form:
    now = in_force(page)
    rows = [_row(page, now, *each) for each in enumerate(_names(page))]
    sizes = [_text(now, f"size {name}", name) for name in current_sizes(page.model, page.feed)]
    kinds = ".npz, .json, .safetensors or a folder"
    settings = [_text(now, "seed", "Seed"), _text(now, "max_iterations", "Iteration limit")]
    fields = [
        html.Div(rows or html.P("This model takes no inputs."), className="input-rows"),
        path_field(
            _id("file"),
            "Or all from one file",
            now["file"],
            placeholder=kinds,
            takes=["inputs", "unclear"],
        ),
        heading("Open sizes and settings"),
        html.Div([*sizes, *settings], className="fields"),
        _media_fields(page, now),
        html.Div([html.P(in_page_words(x)) for x in page.feed.notes[:8]], className="muted"),
    ]
    return form("inputs", fields, "Apply and restart")


def in_force(page: Page) -> Fields:
    """Return what each field holds when the dialog opens. Applying acts on what differs from it."""
    feed, scenario, media = page.feed, page.run.scenario, page.feed.origins.media
    shared = _shared_file(feed)
    dropped = waiting(page.workspace).tokenizers.get(page.workspace.model_id)
    fields = {
        "file": shared or "",
        "seed": scenario.seed,
        "max_iterations": scenario.max_iterations,
        "text": "\n".join(media.texts),
        "tokenizer": dropped or media.tokenizer or "",
        "layout": media.layout or "",
        "normalise": media.normalise,
        "bgr": "bgr" * media.bgr,
        "crop": "crop" * media.crop,
        "sample_rate": media.sample_rate or "",
        **{f"size {name}": size for name, size in current_sizes(page.model, feed).items()},
    }
    for index, name in enumerate(_names(page)):
        origin, text = feed.origins.by_input.get(name), ""
        if isinstance(origin, Typed):
            text = origin.text
        elif isinstance(origin, Entry) and origin.stored_name is None:
            text = str(origin.path)
        usual = KEEP if name in feed.values else "auto" if _is_required(page, name) else DEFAULT
        fields[f"how {index}"] = origin.generator if isinstance(origin, Generated) else usual
        fields[f"value {index}"] = "" if "\n" in text else text
    return {name: str(value) for name, value in fields.items()}


def _shared_file(feed: Feed) -> Path | None:
    entries = [each for each in feed.origins.by_input.values() if isinstance(each, Entry)]
    paths = {each.path for each in entries if each.stored_name is not None}
    return paths.pop() if len(paths) == 1 else None


def _names(page: Page) -> list[str]:
    """Return the required inputs, and those initializers that are overridden or are few."""
    graph = page.model.graph
    optional = [name for name in graph.inputs if name in graph.initializers]
    are_few = len(optional) <= MOST_OPTIONAL
    return [*graph.required_inputs, *(x for x in optional if are_few or x in page.feed.values)]


def _is_required(page: Page, name: str) -> bool:
    return name not in page.model.graph.initializers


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


def _text(now: Fields, name: str, label: str, placeholder: str = "") -> html.Div:
    return text_field(_id(name), label, now[name], placeholder=placeholder)


def _row(page: Page, now: Fields, index: int, name: str) -> html.Div:
    feed, how, value = page.feed, f"how {index}", f"value {index}"
    is_tokenised = isinstance(feed.origins.by_input.get(name), Tokens)
    options = [(KEEP, "From the text" if is_tokenised else "Keep as it is")] * (name in feed.values)
    options += [] if _is_required(page, name) else [(DEFAULT, "The model's own value")]
    options += [(each, f"Generate: {each}") for each in GENERATORS]
    types = [str(page.model.graph.type_of(name))]
    types += [describe(feed.values[name])] if name in feed.values else []
    children = [
        html.Strong(name, className="clipped", title=name),
        html.Span(", now ".join(dict.fromkeys(types)), className="mono muted"),
        choice_field(_id(how), f"Source of {name}", options, now[how], is_label_shown=False),
        path_field(
            _id(value),
            f"Value of {name}",
            now[value],
            placeholder="or type values, or drop a file",
            is_label_shown=False,
        ),
    ]
    return html.Div(children, className="input-row")


def _media_fields(page: Page, now: Fields) -> html.Details:
    def choice(name: str, label: str, options: list[tuple[str, str]]) -> html.Div:
        return choice_field(_id(name), label, options, now[name])

    text = dcc.Textarea(now["text"], id=_id("text"), rows=2, spellCheck=False)
    options = [
        choice(
            "layout", "Picture layout", [("", "From the shape"), ("nchw", "NCHW"), ("nhwc", "NHWC")]
        ),
        choice("normalise", "Pixel scaling", [(name, name) for name in get_args(Normalisation)]),
        choice("bgr", "Colour order", [("", "RGB"), ("bgr", "BGR")]),
        choice("crop", "Resizing", [("", "Stretch"), ("crop", "Crop")]),
        _text(now, "sample_rate", "Sample rate", "The file's"),
    ]
    beside = "The one beside the model"
    children = [
        html.Summary("Text, pictures and sound"),
        labelled(_id("text"), "Text to tokenise", text, hint="Each line is one row of the batch."),
        path_field(
            _id("tokenizer"),
            "tokenizer.json",
            now["tokenizer"],
            placeholder=beside,
            takes=["tokenizer"],
        ),
        html.Div(options, className="fields"),
    ]
    is_used = _has_media(page.feed) or bool(now["text"] or now["tokenizer"])
    return html.Details(children, className="more", open=is_used)


def _has_media(feed: Feed) -> bool:
    origins = feed.origins.by_input.values()
    return any(isinstance(each, Entry) and each.form in ("picture", "sound") for each in origins)


def set_inputs(page: Page, fields: Fields) -> str:
    now = in_force(page)
    if fields.keys() != now.keys():
        raise InputError("The model or its inputs have changed. Close this, and open it again.")
    changed = {
        name: text.strip() for name, text in fields.items() if text.strip() != now[name].strip()
    }
    limit = _whole(fields["max_iterations"], "The iteration limit")
    seed = _whole(fields["seed"], "The seed") if "seed" in changed else page.run.scenario.seed
    named = dict(_changed_rows(page, fields, changed))
    sizes = {x.removeprefix("size "): text for x, text in changed.items() if x.startswith("size ")}
    revision = Revision(
        named={name: source for name, source in named.items() if source is not None},
        files=[typed_path(changed["file"])] if changed.get("file") else [],
        dims={name: _whole(text, f"'{name}'") for name, text in sizes.items()},
        media=_media(fields),
        restored=[name for name, source in named.items() if source is None],
        reseeds="seed" in changed,
    )
    feed = revised(page.model, page.feed, revision, seed)
    notes = restart(page.workspace, inputs=feed, seed=seed, max_iterations=limit)
    waiting(page.workspace).tokenizers.clear()  # the inputs remember it now
    if changed.keys() & {"layout", "normalise", "bgr", "crop"} and not _has_media(feed):
        notes.append("No input comes from a picture's file, so the picture options did nothing.")
    return " ".join([*feed.notes[:4], *notes])


def _changed_rows(page: Page, fields: Fields, changed: Fields) -> Iterator[tuple[str, Value]]:
    """Yield each input's new source, which is None for the model's own value."""
    for index, name in enumerate(_names(page)):
        how = fields[f"how {index}"]
        if text := changed.get(f"value {index}"):
            yield name, typed_path(text) if os.path.lexists(typed_path(text)) else Typed(text)
        elif f"how {index}" in changed:
            kept = page.feed.values.get(name)
            yield name, kept if how == KEEP else None if how == DEFAULT else Generated(how)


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
