"""The Out button. In the main graph it leaves a group, as elsewhere it leaves a loop or a call."""

from onnxstep.model import Node
from onnxstep_app.web import parts
from onnxstep_app.web.graph.graph_cache import graph_cache_of
from onnxstep_app.web.page import Page

parts.MOVES.add("step_out")


@parts.command("step_out")
def step_out(page: Page) -> None:
    session = page.session
    last = None if page.cursor.call.depth != page.cursor.floor else _end_of_group(page)
    if last is None:
        session.step_out()
        return
    stop = session.run_to(page.cursor.call.prefix() + last.name)
    if stop.before and stop.breakpoint is None and stop.reason not in ("error", "paused"):
        session.step()


def _end_of_group(page: Page) -> Node | None:
    """Return the last step of the innermost group around the stop that has steps left to run."""
    catalogue, cursor = graph_cache_of(page).of_call(page.cursor.call).catalogue, page.cursor
    graph, node = catalogue.graph, page.session.stop.node
    passed = cursor.run.steps_passed(cursor.position)
    if passed == len(graph.steps):
        return None
    here = graph.positions.get(node, passed) if node else passed
    for group in reversed(catalogue.lineage(here)[1:]):
        last = max(map(graph.positions.__getitem__, catalogue.steps_in(group)))
        if last >= passed and catalogue.items[group].kind != "sizes":
            return graph.steps[last]
    return None
