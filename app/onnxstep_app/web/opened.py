"""Putting another model, a new export or a saved session in the place of what is open."""

from collections.abc import Callable
from pathlib import Path

from onnxstep.debug import MissingModelError, ReplacedModelError, Session, is_saved_on
from onnxstep.inputs import Feed, InputSource, carried_feed
from onnxstep.model import MAIN, Model, parts_of
from onnxstep_app.web.jobs import ask_first
from onnxstep_app.web.page import Page
from onnxstep_app.web.restarting import confirm_leaving, restart, with_same_calls
from onnxstep_app.web.workspace import browsable_session

MOST_NOTES = 4


def main_model(page: Page) -> Model:
    """Return the user's own model, even in a run that calls it many times."""
    return parts_of(page.model)[MAIN]


def open_afresh(page: Page, model: Model, inputs: InputSource) -> list[str]:
    run = page.run
    limits = {"memory": run.store.budget, "max_iterations": run.scenario.max_iterations}
    page.workspace.use(browsable_session(model, inputs, seed=run.scenario.seed, **limits))
    page.workspace.mark_saved(None)
    return list(page.feed.notes[:MOST_NOTES])


def open_export(
    page: Page, model: Model, revise: Callable[[Model, Feed], Feed] | None = None
) -> list[str]:
    """Go on with the same work in a model that has changed. `revise` may give it new inputs."""
    model, old = with_same_calls(model, page.model), page.feed
    feed, lost = carried_feed(old, model, page.run.scenario.seed)
    if revise and not (feed := revise(model, feed)).generated - old.generated:
        lost = []  # they have been replaced
    notes = restart(page.workspace, model, lost=lost, inputs=feed)
    return [*(() if feed is old else feed.notes[:MOST_NOTES]), *notes]


def open_session(page: Page, path: Path, model: Model | None = None) -> list[str]:
    """Raises MissingModelError if neither the file's paths nor what is open lead to its model."""
    session = _reopened(page, path, model)
    confirm_leaving(page.workspace)
    page.workspace.use(session)
    lost = session.stop.note if session.stop.reason == "start" else ""
    # Saving over the file would lose what was left out, so that must ask.
    page.workspace.mark_saved(None if lost or page.workspace.is_upload(path) else path)
    notes = [f"Reopened {path.name} on {session.model.name}.", lost, *page.feed.notes[:MOST_NOTES]]
    return list(filter(None, notes))


def _reopened(page: Page, path: Path, model: Model | None) -> Session:
    try:
        return Session.open(path, model, memory=page.run.store.budget, keep_edits=True)
    except (MissingModelError, ReplacedModelError) as error:
        if model is None and is_saved_on(path, page.model):
            return _reopened(page, path, page.model)
        if not isinstance(error, ReplacedModelError) or error.model is None:
            raise
        question = f"{error.model.path} has changed since {path.name} was saved."
        ask_first(f"{question} The run would start over.", "Open it with the work that applies")
        return _reopened(page, path, error.model)
