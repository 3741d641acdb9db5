"""The dialogs for a comparison that needs more than a click."""

import math
import shlex
from dataclasses import replace
from pathlib import Path

from dash import ALL, Input, Output, State, callback, html

from onnxstep.comparison import UNBATCHED, UNCACHED, UNPADDED
from onnxstep.errors import Error, suggestion
from onnxstep.inputs import Samples
from onnxstep.model import is_hub_address
from onnxstep.runtimes import RUNTIMES, Adapter, parse_options
from onnxstep.tensors import as_path
from onnxstep_app.web.commands import run_command
from onnxstep_app.web.compare import starting, sweeping
from onnxstep_app.web.compare.requests import FILE, INPUTS, UNEDITED, Request, last_request
from onnxstep_app.web.controls import (
    Children,
    box,
    busy,
    choice_field,
    form,
    path_field,
    text_field,
)
from onnxstep_app.web.dialogs import dialog
from onnxstep_app.web.judging import Judged, goal_fields, judged_by, mask_field
from onnxstep_app.web.page import Page
from onnxstep_app.web.paths import typed_path

PRECISIONS = ("fp16", "bf16", "mixed", "fp64")


def _runtime_choices(runtime: Adapter) -> dict[str, str]:
    name, label = runtime.name, runtime.title
    levels = {f"{name}:{each}": f"{label}, optimisation level {each}" for each in runtime.levels}
    return {name: f"{label}, as deployed" if levels else label, **levels}


def choices() -> dict[str, str]:
    return {
        FILE: "A second model or saved activations",
        **{name: x for each in RUNTIMES.values() for name, x in _runtime_choices(each).items()},
        **{name: f"This model in {name}" for name in PRECISIONS},
        UNBATCHED: "This model on each row alone",
        UNPADDED: "This model without the padding",
        UNCACHED: "This decoder without its cache",
        INPUTS: "This model on other inputs",
        UNEDITED: "This run without its edits",
    }


@dialog("against", "Compare")
def against_dialog(page: Page) -> html.Form:
    return _form(page, choices(), None)


@dialog("samples", "Compare on many samples")
def samples_dialog(page: Page) -> html.Form:
    last, many = last_request(page), sweeping.swept(page) or sweeping.outdated(page)
    samples = (last and last.samples) or (many and many.samples)
    folder = path_field(
        _id("samples"),
        "Samples",
        samples.folder if samples else "",
        placeholder="Type a folder, or drop files here",
        hint="A file or a folder for each set of inputs. The run then starts over on the worst.",
        takes=["samples", "inputs"],
        takes_focus=True,
    )
    offered = {name: text for name, text in choices().items() if name not in (INPUTS, UNEDITED)}
    return _form(page, offered | {FILE: "A second model"}, folder)


def _id(name: str) -> dict[str, str]:
    return {"compare-field": name}


def _form(page: Page, offered: dict[str, str], samples: html.Div | None) -> html.Form:
    last = last_request(page) or Request(FILE)
    against = name if (name := page.view.get("against")) in offered else last.against
    against = against if against in offered else FILE

    def number(name: str, label: str, value: float | None, usual: str) -> html.Div:
        return text_field(
            _id(name), label, "" if value is None else f"{value:g}", placeholder=usual
        )

    settings = [
        mask_field(_id("mask"), page, last.mask),
        number("rtol", "Relative tolerance", last.rtol, "By type and scale"),
        number("atol", "Absolute tolerance", last.atol, "By type and scale"),
    ]
    provider = text_field(
        _id("provider"),
        "Execution provider",
        last.provider or "",
        placeholder="CPU",
        hint="Such as CUDA, TensorRT or CoreML, or several with commas between.",
    )
    runtime_options = text_field(
        _id("runtime_options"),
        "Runtime options",
        shlex.join(last.runtime_options),
        placeholder="KEY=VALUE KEY=VALUE",
        is_code=True,
    )
    hidden = hide_fields(against, last.on or "")
    groups = {
        "compare-file": _file_fields(last, takes_dumps=samples is None),
        "compare-inputs": _other_inputs_field(last),
        "compare-provider": provider,
        "compare-options": runtime_options,
        "compare-timeout": number("timeout", "Time limit, seconds", last.timeout, "Automatic"),
    }
    fields = [
        samples,
        choice_field(_id("against"), "Against", offered.items(), against),
        *(
            box(name, content, className="chosen", hidden=is_hidden)
            for (name, content), is_hidden in zip(groups.items(), hidden, strict=True)
        ),
        goal_fields(_id, last.judged, "None: any culprit is a mismatch"),
        html.Div(settings, className="fields"),
    ]
    return form("compare", fields, "Compare")


def _file_fields(last: Request, takes_dumps: bool) -> list[Children]:
    kinds = "A model, .npz, .safetensors, Polygraphy's JSON, or a folder of tensors."
    takes = ["model", "activations", "unclear", "inputs"] if takes_dumps else ["model"]
    path = _path(
        last, FILE, "File or folder", "Type a path, or drop files here", kinds * takes_dumps, takes
    )
    hint = "Optional: pairs our tensors' names with theirs."
    runtimes = [(name, x.title) for name, x in RUNTIMES.items() if x.is_installed]
    return [
        path,
        choice_field(_id("on"), "Run a model on", [("", "Our kernels"), *runtimes], last.on or ""),
        path_field(_id("mapping"), "Mapping file", last.mapping, hint=hint, takes=["mapping"]),
    ]


def _other_inputs_field(last: Request) -> html.Div:
    kinds = ".npz, .json, .safetensors or a folder"
    return _path(last, INPUTS, "Other inputs", kinds, "Or drop them here.", ["inputs"])


def _path(
    last: Request, against: str, label: str, placeholder: str, hint: str, takes: list[str]
) -> html.Div:
    return path_field(
        _id(against),
        label,
        last.path if last.against == against else None,
        placeholder=placeholder,
        hint=hint,
        takes=takes,
        takes_focus=True,
    )


@callback(
    Output("compare-file", "hidden"),
    Output("compare-inputs", "hidden"),
    Output("compare-provider", "hidden"),
    Output("compare-options", "hidden"),
    Output("compare-timeout", "hidden"),
    Input(_id("against"), "value"),
    Input(_id("on"), "value"),
    prevent_initial_call=True,
)
def hide_fields(against: str, on: str) -> list[bool]:
    runtime = _runtime(on if against == FILE else against)
    shown = runtime and runtime.provider, runtime and runtime.takes_options, runtime
    return [against != FILE, against != INPUTS, *(not each for each in shown)]


@callback(
    Output("compare-error", "children"),
    Input("compare-submit", "n_clicks"),
    State({"compare-field": ALL}, "id"),
    State({"compare-field": ALL}, "value"),
    running=busy("compare"),
    prevent_initial_call=True,
)
def submit_comparison(_: int, ids: list[dict[str, str]], values: list[str]) -> str:
    fields = {id["compare-field"]: value for id, value in zip(ids, values, strict=True)}
    return run_command(_compare_as_set, fields)


def _compare_as_set(page: Page, fields: dict[str, str]) -> None:
    given = {name: text.strip() for name, text in fields.items()}
    against = _known(given["against"])
    on = given["on"] or None if against == FILE else None
    runtime = _runtime(on or against)
    request = Request(
        against,
        path=_existing(given[against]) if against in (FILE, INPUTS) else None,
        mapping=_existing(given["mapping"]) if given["mapping"] and against == FILE else None,
        on=on,
        provider=given["provider"] or None if runtime and runtime.provider else None,
        runtime_options=_options(
            given["runtime_options"] * bool(runtime and runtime.takes_options)
        ),
        mask=fields["mask"] or None,
        judged=judged_by(fields),
        rtol=_number(given["rtol"], "A tolerance", "1e-3"),
        atol=_number(given["atol"], "A tolerance", "1e-3"),
        timeout=_number(given["timeout"], "A time limit", "600") if runtime else None,
        samples=Samples(typed_path(given["samples"])) if "samples" in given else None,
    )
    sweeping.begin(page.workspace, request)


def compare_with(page: Page, against: str) -> None:
    """The menu changes the other side, and keeps the settings."""
    last = last_request(page) or Request(against)
    kept = replace(last, path=None, mapping=None, on=None, name="", samples=None, sample="")
    if _runtime(against) is not _runtime(last.on or last.against):
        kept = replace(kept, provider=None, runtime_options=())
    starting.vary_inputs(page.workspace, against)
    starting.start(page.workspace, replace(kept, against=_known(against)))


def _runtime(against: str) -> Adapter | None:
    return RUNTIMES.get(against.partition(":")[0])


def _options(text: str) -> tuple[str, ...]:
    """A backslash is part of a path, and no escape."""
    try:
        options = tuple(shlex.split(text.replace("\\", "\\\\")))
    except ValueError:
        raise Error("The runtime options have a quote that isn't closed.") from None
    parse_options(options)
    return options


def request_for(other: str, samples: Samples | None, judged: Judged) -> Request:
    """Read the command line's options."""
    judged.goal()
    names = [name for name in choices() if name not in (FILE, INPUTS, UNEDITED)]
    if other in names:
        return Request(other, judged=judged, samples=samples)
    if not (path := as_path(other)).exists() and not is_hub_address(path):
        hint = suggestion(other, names) or f" The names are {', '.join(names)}."
        raise Error(f"'{other}' is neither a file nor a runtime or a precision.{hint}")
    return Request(FILE, path, judged=judged, samples=samples)


def _known(against: str) -> str:
    if against not in choices():
        raise Error(f"Can't compare against '{against}'.")
    return against


def _existing(text: str) -> Path:
    if not (path := typed_path(text)).exists() and not is_hub_address(path):
        raise Error(f"{path} does not exist.")
    return path


def _number(text: str, subject: str, example: str) -> float | None:
    try:
        if not text or 0 <= float(text) < math.inf:
            return float(text) if text else None
    except ValueError:
        pass
    raise Error(f"{subject} is a number of 0 or more, such as {example}, and '{text}' is not.")
