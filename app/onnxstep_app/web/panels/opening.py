"""Opening, reloading and saving. A failure leaves what was open as it was."""

from pathlib import Path

from onnxstep.debug import SUFFIX, Session, can_be_saved, is_saved_session
from onnxstep.errors import Error, InputError, ModelError
from onnxstep.inputs import InputSource, resolve_inputs
from onnxstep.model import Model, is_hub_address, load, load_from_hub
from onnxstep_app import recent
from onnxstep_app.examples import find_example
from onnxstep_app.web import parts
from onnxstep_app.web.compare.requests import FILE, Request
from onnxstep_app.web.compare.starting import start
from onnxstep_app.web.elements import Element, button, does, el, field, form
from onnxstep_app.web.page import Page
from onnxstep_app.web.paths import path_field, typed_path
from onnxstep_app.web.workspace import Download, Workspace, browsable_session

# When a dropped file is neither a model nor inputs, these say which it was meant to be.
_MODEL_SUFFIXES = {".onnx", ".onnxtxt", ".textproto", ".ort", ".tflite", ".pt", ".pth"}


@parts.dialog("open", "Open a model")
def open_dialog(page: Page) -> Element:
    examples = "model.onnx, work.onnxstep or hf://OWNER/REPO/PATH"
    model = path_field("model", "Model", placeholder=examples, data_focus="")
    inputs = path_field("inputs", "Inputs", placeholder="Leave empty to generate them")
    return form(
        does("open"),
        field("Model or saved session", model, "Choose a model together with its weight files."),
        field("Inputs", inputs),
        el(".buttons", button("Open", type="submit", classes="primary")),
    )


@parts.command("open")
def open_typed(page: Page, model: str, inputs: str = "") -> str:
    path, given = typed_path(model), typed_path(inputs) if inputs.strip() else None
    if is_saved_session(path):
        notes = _open_session(page, path)
    else:
        notes = _open_model(page, _load(page.workspace, path), given)
    if not page.workspace.is_upload(path):
        recent.remember(path, None if given and page.workspace.is_upload(given) else given)
    return notes


@parts.command("open_recent")
def open_recent(page: Page, model: str, inputs: str) -> str:
    """The inputs may have gone, or no longer fit, and the model should open all the same."""
    try:
        return open_typed(page, model, inputs)
    except InputError as error:
        return f"{error} {open_typed(page, model)}"


@parts.action("forget_recent")
def forget_recent(page: Page) -> None:
    recent.forget_all()


@parts.command("open_example")
def open_example(page: Page, name: str) -> str:
    example = find_example(name)
    _open_model(page, load(example.model), example.inputs)
    if example.against:
        start(page.workspace, Request(FILE, example.against))
    return example.try_this


@parts.command("open_files")
def open_dropped(page: Page, paths: list[str]) -> str:
    files = sorted(map(Path, paths), key=lambda path: path.suffix.lower() not in _MODEL_SUFFIXES)
    if session := next(filter(is_saved_session, files), None):
        return _open_session(page, session)
    try:
        model = load(files[0])
    except ModelError:
        if files[0].suffix.lower() in _MODEL_SUFFIXES:
            raise
        feed = resolve_inputs(page.model, files)
        notes = [*feed.notes, *page.workspace.restart_with(inputs=feed)]
        return " ".join([f"Now running on {', '.join(file.name for file in files)}.", *notes])
    # The other files may be its inputs, or its weights.
    try:
        return _open_model(page, model, files[1:])
    except InputError:
        return _open_model(page, model, None)


@parts.command("reload")
def reload(page: Page) -> str:
    feed, notes = page.feed, ["Reloaded."]
    model = load(str(page.model.hub) if page.model.hub else page.model.path or page.model)
    try:
        feed = resolve_inputs(model, feed)
    except InputError as error:
        notes.append(f"The inputs no longer fit, so new ones were generated. {error}")
        return " ".join([*notes, *page.workspace.restart_with(model, inputs=None)])
    return " ".join([*notes, *page.workspace.restart_with(model, inputs=feed)])


@parts.dialog("save", "Save the session")
def save_dialog(page: Page) -> Element:
    name = Path(page.model.name).with_suffix(SUFFIX).name
    path = el(
        "input.mono",
        name="path",
        value=str(page.workspace.saved_path or Path.cwd() / name),
        data_focus="",
    )
    return form(
        does("save"),
        field(
            "File",
            path,
            "Holds the inputs, breakpoints, watches, edits and position, but not the model.",
        ),
        el(".buttons", button("Save", type="submit", classes="primary")),
    )


@parts.command("save")
def save(page: Page, path: str) -> str:
    target, model = typed_path(path), page.model.path
    if target.exists() and not is_saved_session(target):
        raise Error(f"{target} exists and is not a saved session. Choose another name.")
    page.session.save(target)
    page.workspace.saved_path = target
    recent.remember(target)
    is_lost = model is None or page.workspace.is_upload(model)
    left_out = [f"'{each}'" for each in page.session.breakpoints if not can_be_saved(each)]
    done = f"Saved, without the breakpoint {' or '.join(left_out)}" if left_out else "Saved"
    return f"{done}. Reopen it with: onnxstep {target}{' --with-model MODEL' if is_lost else ''}"


def _load(workspace: Workspace, path: Path) -> Model:
    if not is_hub_address(path):
        return load(path)
    workspace.download = download = Download("Asking the Hugging Face Hub")
    try:
        return load_from_hub(path, download.report)
    finally:
        workspace.download = None


def _open_model(page: Page, model: Model, inputs: InputSource) -> str:
    run = page.run
    limits = {"memory": run.store.budget, "max_iterations": run.scenario.max_iterations}
    session = browsable_session(model, inputs, seed=run.scenario.seed, **limits)
    page.workspace.use(session)
    page.workspace.saved_path = None
    return " ".join(page.feed.notes[:4])


def _open_session(page: Page, path: Path) -> str:
    session = Session.open(path, memory=page.run.store.budget)
    page.workspace.use(session)
    page.workspace.saved_path = None if page.workspace.is_upload(path) else path
    return " ".join(page.feed.notes)
