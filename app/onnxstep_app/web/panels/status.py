"""The bar at the bottom, which says where the run stands, and the banner over the graph."""

from dash import html

from onnxstep.debug import Cursor
from onnxstep.errors import ModelChangedError
from onnxstep.wording import counted, size_text
from onnxstep_app.examples import example_at
from onnxstep_app.web import parts
from onnxstep_app.web.components import Icon
from onnxstep_app.web.controls import button, data, does, pressable, progress, shows, spinner
from onnxstep_app.web.messages import in_page_words
from onnxstep_app.web.page import Page
from onnxstep_app.web.workspace import Download


@parts.live("statusbar", when="always")
def statusbar(page: Page) -> html.Div:
    cursor, stop, running = page.cursor, page.session.stop, page.running
    store, upcoming = cursor.main.run.store, cursor.upcoming
    text = f"Running {upcoming or ''}" if running else in_page_words(stop.message)
    failed = stop.reason == "error" and not running
    status = html.Span(
        text,
        id="status",
        className="clipped error-text" if failed else "clipped",
        role="status",
        title=text,
        **data(step=cursor.step, reason="running" if running else stop.reason),
    )
    held = f"held {size_text(store.held())} of {size_text(store.budget)}"
    children = [
        running and spinner(),
        status,
        html.Span(f"step {cursor.step:,} of {known_steps(cursor):,}", className="muted"),
        html.Span(held, id="memory", className="muted"),
        pressable(in_page_words(_remark(page)), "muted clipped remark", **shows(dialog="inputs")),
    ]
    return html.Div(children, className="statusbar")


def known_steps(cursor: Cursor) -> int:
    """Return the steps known of so far. How long a loop is shows only as it runs."""
    run = cursor.main.run
    position = len(run.history)
    call = run.call_at(position)
    ahead = (len(call.graph.steps) - run.steps_passed(position)) * (call.depth >= cursor.floor)
    outer = (each for each in call.outwards() if not each.is_model)
    ahead += sum(len(c.parent.graph.steps) - c.position for c in outer if c.parent)
    return run.history.steps_done[position] + ahead


def _remark(page: Page) -> str:
    feed = page.feed
    if feed.generated:
        return f"{counted(len(feed.generated), 'input')} generated"
    example = example_at(page.model.path)
    return example.try_this if example else " ".join(feed.notes)


def _downloading(download: Download) -> html.Div:
    done, total = download.done, download.total
    children = [
        html.Span(download.stage, className="clipped"),
        f"{size_text(done)} of {size_text(total)}" if total else None,
        progress(done / total if total else None, "Download"),
        button("Cancel", "small", **does("pause")),
    ]
    return html.Div(children, className="banner")


@parts.live("banner", when="always")
def banner(page: Page) -> html.Div | None:
    if download := page.workspace.download:
        return _downloading(download)
    try:
        page.model.check_unchanged()
    except ModelChangedError:
        text = f"{page.model.name} has changed. Reloading keeps inputs, breakpoints and watches."
        reload = button("Reload", "primary small", **does("reload"))
        return html.Div(
            [Icon("warning"), html.Span(text), reload], className="banner", role="alert"
        )
    return None
