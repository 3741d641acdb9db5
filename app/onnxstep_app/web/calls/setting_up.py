"""The dialog that turns a run into many calls, or back into one."""

from dataclasses import replace
from typing import Any

from dash import ALL, Input, Output, State, callback, dcc, html

from onnxstep.errors import Error
from onnxstep.inputs import Feed, Media, resolve_inputs
from onnxstep.model import MAIN, Model, parts_of
from onnxstep.programs import Calls, calls_of, program_of
from onnxstep_app.web.commands import run_command
from onnxstep_app.web.controls import (
    box,
    busy,
    choice_field,
    form,
    labelled,
    path_field,
    text_field,
)
from onnxstep_app.web.dialogs import dialog
from onnxstep_app.web.drops.generating import USUAL_TOKENS
from onnxstep_app.web.drops.placing import waiting
from onnxstep_app.web.page import Page
from onnxstep_app.web.paths import typed_path
from onnxstep_app.web.restarting import restart

MODES = {
    "generate": "Generate tokens",
    "stream": "Stream an input in chunks",
    "repeat": "Call it again and again",
    "once": "One call",
}
# The groups of fields that each mode has.
_GROUPS = {
    "calls-generating": {"generate"},
    "calls-streaming": {"stream"},
    "calls-counting": {"stream", "repeat"},
    "calls-feeding": {"generate", "stream"},
    "calls-carrying": {"generate", "stream", "repeat"},
}


def _id(name: str) -> dict[str, str]:
    return {"calls-field": name}


@dialog("calls", "Many calls")
def calls_dialog(page: Page) -> html.Form:
    calls, parts = calls_of(page.model), parts_of(page.model)
    inputs = parts[MAIN].graph.required_inputs
    mode = "stream" if calls.stream else "repeat" if calls.calls else "generate"

    dropped = waiting(page.workspace).tokenizers.get(page.workspace.model_id)
    paths: dict[str, object] = {name: part.hub or part.path for name, part in parts.items()}
    paths["tokenizer"] = dropped or calls.tokenizer or page.feed.origins.media.tokenizer

    def file(name: str, label: str, hint: str, *takes: str) -> html.Div:
        return path_field(_id(name), label, paths.get(name), placeholder=hint, takes=takes)

    def number(name: str, label: str, value: int | None, usual: str = "") -> html.Div:
        return text_field(_id(name), label, value or "", placeholder=usual)

    texts = "\n".join(page.feed.origins.media.texts)
    prompt = dcc.Textarea("", id=_id("text"), rows=2, spellCheck=False, placeholder=texts)
    carry = dcc.Textarea("\n".join(calls.settings()["carry"]), id=_id("carry"), rows=1)
    sizes = [
        choice_field(_id("stream"), "Input to cut", [(x, x) for x in inputs or [""]], calls.stream),
        number("chunk", "Chunk", calls.chunk, "From the shape"),
        number("overlap", "Overlap", calls.overlap, "0"),
    ]
    data = [
        path_field(
            _id("file"), "Sound or other inputs", placeholder="Those of this run", takes=["inputs"]
        ),
        number("sample_rate", "Sample rate", None, "The file's"),
    ]
    words = [
        file("tokenizer", "tokenizer.json", "The one beside the model", "tokenizer"),
        number("generate", "New tokens", calls.generate or USUAL_TOKENS),
    ]
    groups = [
        [
            labelled(_id("text"), "Prompt", prompt, hint="Leave it empty to keep this run's."),
            html.Div(words, className="fields led"),
            file("with_past", "With past", "Optional: the decoder for the later tokens", "model"),
            file(
                "encoder", "Encoder", "Optional: what reads the text or sound", "model", "encoder"
            ),
        ],
        html.Div(sizes, className="fields"),
        number("calls", "Calls", calls.calls, "One for each chunk"),
        html.Div(data, className="fields led"),
        labelled(_id("carry"), "Carry", carry, hint="Optional: OUTPUT=INPUT, a line for each."),
    ]
    fields = [
        choice_field(_id("mode"), "Run", MODES.items(), mode),
        *(
            box(name, content, className="chosen", hidden=is_hidden)
            for name, content, is_hidden in zip(_GROUPS, groups, hide_fields(mode), strict=True)
        ),
    ]
    return form("calls", fields, "Apply and restart")


@callback(
    [Output(name, "hidden") for name in _GROUPS],
    Input(_id("mode"), "value"),
    prevent_initial_call=True,
)
def hide_fields(mode: str) -> list[bool]:
    return [mode not in modes for modes in _GROUPS.values()]


@callback(
    Output("calls-error", "children"),
    Input("calls-submit", "n_clicks"),
    State({"calls-field": ALL}, "id"),
    State({"calls-field": ALL}, "value"),
    running=busy("calls"),
    prevent_initial_call=True,
)
def submit_calls(_: int, ids: list[dict[str, str]], values: list[str]) -> str:
    fields = {id["calls-field"]: value or "" for id, value in zip(ids, values, strict=True)}
    return run_command(_set_up, fields)


def _set_up(page: Page, fields: dict[str, str]) -> str:
    model = program_of(parts_of(page.model)[MAIN], _calls(fields))
    feed = _feed(page, model, fields)
    return " ".join([*feed.notes[:4], *restart(page.workspace, model, inputs=feed)])


def _calls(fields: dict[str, str]) -> Calls:
    mode, carry = fields["mode"], [x.strip() for x in fields["carry"].splitlines() if x.strip()]
    if mode == "generate":
        files: dict[str, Any] = {
            name: typed_path(text)
            for name in ("with_past", "encoder", "tokenizer")
            if (text := fields[name].strip())
        }
        count = _whole(fields, "generate", "The number of new tokens") or USUAL_TOKENS
        return Calls(count, **files, carry=carry)
    count_of_calls = _whole(fields, "calls", "The number of calls")
    if mode == "stream":
        sizes = _whole(fields, "chunk", "The chunk"), _whole(fields, "overlap", "The overlap")
        return Calls(None, None, None, fields["stream"], *sizes, carry, count_of_calls)
    if mode == "repeat" and not count_of_calls:
        raise Error("Say how many calls to make.")
    return Calls(carry=carry, calls=count_of_calls) if mode == "repeat" else Calls()


def _feed(page: Page, model: Model, fields: dict[str, str]) -> Feed:
    """What the user gave for the run so far is kept, unless something new takes its place."""
    mode, old, seed = fields["mode"], page.feed, page.run.scenario.seed
    texts = tuple(x for x in fields["text"].splitlines() if x.strip() and mode == "generate")
    rate = _whole(fields, "sample_rate", "The sample rate")
    media = Media(texts=texts, tokenizer=calls_of(model).tokenizer, sample_rate=rate)
    if fields["file"].strip() and mode in _GROUPS["calls-feeding"]:
        return resolve_inputs(model, typed_path(fields["file"]), seed=seed, media=media)
    names = [name for name in model.graph.inputs if name in old.values and not texts]
    kept = {name: old.values[name] for name in names if name not in old.generated}
    # One call takes the caches, and whatever else the calls worked out for themselves.
    feed = resolve_inputs(model, kept, seed=seed, fill=mode == "once", media=media)
    return feed if texts else replace(feed, tokens=old.tokens if kept else ())


def _whole(fields: dict[str, str], name: str, subject: str) -> int | None:
    if (text := fields[name].strip()) and not text.isdecimal():
        raise Error(f"{subject} must be a whole number, not '{text}'.")
    return int(text) if text else None
