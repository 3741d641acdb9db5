"""The Against menu, and the dialog for whatever needs more than a click."""

import math
from dataclasses import replace
from pathlib import Path

from onnxstep.errors import Error, suggestion
from onnxstep.inputs import Samples
from onnxstep.installing import install_hint
from onnxstep.model import is_hub_address
from onnxstep.runtimes import RUNTIMES, Adapter
from onnxstep.tensors import as_path
from onnxstep_app.web import parts
from onnxstep_app.web.compare import starting, sweeping
from onnxstep_app.web.compare.compared import TASK, compared
from onnxstep_app.web.compare.requests import FILE, INPUTS, UNEDITED, Request, last_request
from onnxstep_app.web.compare.stepping import mismatch_breakpoint
from onnxstep_app.web.elements import (
    Child,
    Element,
    button,
    choice,
    does,
    el,
    field,
    form,
    heading,
    menu,
    menu_item,
    shows,
)
from onnxstep_app.web.page import Page
from onnxstep_app.web.paths import path_field, typed_path

PRECISIONS = ("fp16", "bf16", "mixed", "fp64")


def _runtime_choices(runtime: Adapter) -> dict[str, str]:
    name, label = runtime.name, runtime.label or runtime.name
    levels = {f"{name}:{each}": f"{label}, optimisation level {each}" for each in runtime.levels}
    return {name: f"{label}, as deployed" if levels else label, **levels}


CHOICES = {
    FILE: "A second model or saved activations",
    **{name: text for each in RUNTIMES.values() for name, text in _runtime_choices(each).items()},
    **{name: f"This model in {name}" for name in PRECISIONS},
    INPUTS: "This model on other inputs",
    UNEDITED: "This run without its edits",
}

_MISSING = {
    name: f"Not installed: {install_hint(each.extra or each.module)}"
    for name, each in RUNTIMES.items()
    if not each.is_installed
}


@parts.tool(20)
def against_menu(page: Page) -> Element:
    task, request = page.workspace.tasks.get(TASK), _current(page)
    current = request and request.against

    def item(against: str, text: str, hint: str = "", is_offered: bool = True) -> Element:
        checked = {"role": "menuitemradio", "aria_checked": against == current}
        action = does("compare_with", against=against)
        return menu_item(text, hint or None, disabled=not is_offered, **checked, **action)

    def runtime(name: str) -> Child:
        if name in _MISSING:
            return item(name, name, _MISSING[name], is_offered=False)
        levels = [item(f"{name}:{each}", each) for each in RUNTIMES[name].levels]
        at_level = bool(levels) and el(".choices", el("span.muted", "At level"), levels)
        return [item(name, name, RUNTIMES[name].about), at_level]

    return menu(
        [
            el("span.muted", "Against"),
            el("span.clipped", request.label if request else "nothing"),
            bool(task and task.running) and el("span.spinner"),
        ],
        menu_item(f"{CHOICES[FILE]}…", "Quantised, converted, or from a device", **_opens(FILE)),
        heading("Runtimes"),
        [runtime(name) for name in RUNTIMES],
        heading("This model"),
        el(".choices", el("span", "In precision"), [item(each, each) for each in PRECISIONS]),
        menu_item("On other inputs…", **_opens(INPUTS)),
        item(UNEDITED, "Without its edits", is_offered=bool(page.session.edits)),
        heading("Settings"),
        menu_item("On many samples…", **shows(dialog="samples", against=current)),
        menu_item("Mask, tolerances and provider…", **_opens(current or next(iter(RUNTIMES)))),
        request is not None and menu_item("Stop comparing", **does("stop_comparing")),
        classes="against",
        id="against-menu",
        title=request and request.label,
    )


def _current(page: Page) -> Request | None:
    """Return what is being compared with, which a request that failed doesn't change."""
    task, shown = page.workspace.tasks.get(TASK), compared(page) or sweeping.swept(page)
    return last_request(page) if task and task.running else shown.request if shown else None


def _opens(against: str) -> dict[str, str]:
    return shows(dialog="against", against=against)


@parts.dialog("against", "Compare")
def against_dialog(page: Page) -> Element:
    return _form(page, CHOICES, None)


@parts.dialog("samples", "Compare on many samples")
def samples_dialog(page: Page) -> Element:
    last, many = last_request(page), sweeping.swept(page)
    samples = (last and last.samples) or (many and many.samples)
    typed = {"value": str(samples.folder) if samples else "", "data_takes_folder": ""}
    typed |= {"placeholder": "Type a folder, or drop files here", "data_focus": ""}
    box = path_field("samples", "Samples", **typed)
    hint = "A file or a folder for each set of inputs. The run then starts over on the worst."
    choices = {name: text for name, text in CHOICES.items() if name not in (INPUTS, UNEDITED)}
    return _form(page, choices | {FILE: "A second model"}, field("Samples", box, hint))


def _form(page: Page, choices: dict[str, str], samples: Element | None) -> Element:
    last = last_request(page) or Request(FILE)
    against = name if (name := page.view.get("against")) in choices else last.against
    against = against if against in choices else FILE
    kinds = choice(choices.items(), name="against", value=against, data_bind="against")
    masks = [
        ("", "Automatic"),
        ("none", "None"),
        *((name, name) for name in page.model.graph.required_inputs),
    ]

    def tolerance(name: str, value: float | None) -> Element:
        shown = "" if value is None else f"{value:g}"
        return el("input", name=name, value=shown, placeholder="By type and scale")

    return form(
        does("compare_as_set"),
        samples,
        field("Against", kinds),
        el(
            ".chosen",
            _fields_for(against, last, takes_dumps=samples is None),
            key=against.partition(":")[0],
        ),
        el(
            ".fields",
            field("Padding mask", choice(masks, name="mask", value=last.mask or "")),
            field("Relative tolerance", tolerance("rtol", last.rtol)),
            field("Absolute tolerance", tolerance("atol", last.atol)),
        ),
        el(".buttons", button("Compare", type="submit", classes="primary")),
    )


def _fields_for(against: str, last: Request, takes_dumps: bool) -> Child:
    def path(label: str, placeholder: str, hint: str) -> Element:
        value = str(last.path or "") if last.against == against else ""
        typed = {"value": value, "placeholder": placeholder, "data_takes_folder": ""}
        box = path_field("path", label, data_focus="", **typed)
        return el("div", field(label, box, hint), data_takes_drops="")

    if against == INPUTS:
        return path("Other inputs", ".npz, .json, .safetensors or a folder", "Or drop them here.")
    if against == FILE:
        kinds = "A model, .npz, .safetensors, Polygraphy's JSON, or a folder of tensors."
        mapping = path_field("mapping", "Mapping file", value=str(last.mapping or ""))
        return [
            path("File or folder", "Type a path, or drop files here", kinds * takes_dumps),
            field("Mapping file", mapping, "Optional: pairs our tensors' names with theirs."),
        ]
    provider = el("input", name="provider", value=last.provider or "", placeholder="CPU")
    hint = "Such as CUDA, TensorRT or CoreML, if your build of the runtime has it."
    return _has_providers(against) and field("Execution provider", provider, hint)


def _has_providers(against: str) -> bool:
    runtime = RUNTIMES.get(against.partition(":")[0])
    return bool(runtime and runtime.provider)


@parts.command("compare_with")
def compare_with(page: Page, against: str) -> None:
    """The menu changes the other side, and keeps the settings."""
    last = last_request(page) or Request(against)
    provider = last.provider if _has_providers(against) else None
    request = Request(_known(against), None, None, provider, last.mask, last.rtol, last.atol)
    starting.start(page.workspace, request)


@parts.command("compare_as_set")
def compare_as_set(page: Page, against: str, **fields: str) -> None:
    given = {name: text.strip() for name, text in fields.items()}
    request = Request(
        _known(against),
        path=_existing(given.get("path", "")) if against in (FILE, INPUTS) else None,
        mapping=_existing(given["mapping"]) if given.get("mapping") else None,
        provider=given.get("provider") or None,
        mask=fields["mask"] or None,
        rtol=_tolerance(given["rtol"]),
        atol=_tolerance(given["atol"]),
        samples=Samples(typed_path(given["samples"])) if "samples" in given else None,
    )
    sweeping.begin(page.workspace, request)


@parts.command("compare_again")
def compare_again(page: Page) -> None:
    found = compared(page)
    if request := found.request if found else last_request(page):
        sweeping.begin(page.workspace, replace(request, sample=request.sample * bool(found)))


@parts.action("cancel_comparing")
def cancel_comparing(page: Page) -> None:
    """Go back to the comparison before. A click that comes too late takes nothing away."""
    if (task := page.workspace.tasks.get(TASK)) and not task.result:
        page.workspace.drop_task(TASK)


@parts.action("stop_comparing")
def stop_comparing(page: Page) -> None:
    starting.stop(page.workspace)
    sweeping.forget(page.workspace)
    if breakpoint := mismatch_breakpoint(page):
        page.session.remove_breakpoint(breakpoint)


def request_for(other: str, samples: Samples | None) -> Request:
    """Read the command line's --against and --samples."""
    names = [name for name in CHOICES if name not in (FILE, INPUTS, UNEDITED)]
    if other in names:
        return Request(other, samples=samples)
    if not (path := as_path(other)).exists() and not is_hub_address(path):
        hint = suggestion(other, names) or f" The names are {', '.join(names)}."
        raise Error(f"'{other}' is neither a file nor a runtime or a precision.{hint}")
    return Request(FILE, path, samples=samples)


def _known(against: str) -> str:
    if against not in CHOICES:
        raise Error(f"Can't compare against '{against}'.")
    return against


def _existing(text: str) -> Path:
    if not (path := typed_path(text)).exists() and not is_hub_address(path):
        raise Error(f"{path} does not exist.")
    return path


def _tolerance(text: str) -> float | None:
    try:
        if not text or 0 <= float(text) < math.inf:
            return float(text) if text else None
    except ValueError:
        pass
    raise Error(f"A tolerance is a number of 0 or more, such as 1e-3, and '{text}' is not.")
