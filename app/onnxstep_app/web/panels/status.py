"""The bar at the bottom, which says where the run stands, and the banner over the graph."""

from onnxstep.debug import Cursor
from onnxstep.errors import ModelChangedError
from onnxstep.wording import counted, size_text
from onnxstep_app.examples import example_at
from onnxstep_app.web import parts
from onnxstep_app.web.elements import Element, button, does, el, icon, shows
from onnxstep_app.web.page import Page
from onnxstep_app.web.workspace import Download


@parts.panel("statusbar", when="always")
def statusbar(page: Page) -> Element:
    cursor, stop, running = page.cursor, page.session.stop, page.running
    store, upcoming = cursor.main.run.store, cursor.upcoming
    text = f"Running {upcoming or ''}" if running else stop.message
    failed = stop.reason == "error" and not running
    return el(
        ".statusbar",
        running and el("span.spinner"),
        el(
            "span.clipped",
            text,
            id="status",
            role="status",
            title=text,
            data_step=cursor.step,
            data_reason="running" if running else stop.reason,
            classes="error-text" if failed else "",
        ),
        el("span.muted", f"step {cursor.step:,} of {known_steps(cursor):,}"),
        el(
            "span.muted",
            f"held {size_text(store.held())} of {size_text(store.budget)}",
            id="memory",
        ),
        el("span.muted.clipped.remark", _remark(page), **shows(dialog="inputs")),
    )


def known_steps(cursor: Cursor) -> int:
    """Return the steps known of so far. How long a loop is shows only as it runs."""
    run = cursor.main.run
    position = len(run.history)
    call = run.call_at(position)
    ahead = len(call.graph.steps) - run.steps_passed(position)
    ahead += sum(len(c.parent.graph.steps) - c.position for c in call.outwards() if c.parent)
    return run.history.steps_done[position] + ahead


def _remark(page: Page) -> str:
    feed = page.feed
    if feed.generated:
        return f"{counted(len(feed.generated), 'input')} generated"
    example = example_at(page.model.path)
    return example.try_this if example else " ".join(feed.notes)


def _downloading(download: Download) -> Element:
    done, total = download.done, download.total
    return el(
        ".banner",
        el("span.clipped", download.stage),
        bool(total) and f"{size_text(done)} of {size_text(total or 0)}",
        el("progress", value=done / total if total else None, aria_label="Download"),
        button("Cancel", classes="small", **does("pause")),
    )


@parts.panel("banner", when="always")
def banner(page: Page) -> Element | None:
    if download := page.workspace.download:
        return _downloading(download)
    try:
        page.model.check_unchanged()
    except ModelChangedError:
        text = f"{page.model.name} has changed. Reloading keeps inputs, breakpoints and watches."
        reload = button("Reload", classes="primary small", **does("reload"))
        return el(".banner", icon("warning"), el("span", text), reload, role="alert")
    return None
