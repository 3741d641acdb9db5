"""Moving the run by a comparison: to a mismatch, to a culprit, or on from their value."""

from onnxstep.debug import Breakpoint, Check, Described
from onnxstep.errors import Error
from onnxstep.execution import Execution, Run
from onnxstep.tensors import describe
from onnxstep_app.web import parts
from onnxstep_app.web.compare.compared import Compared, compared, required
from onnxstep_app.web.page import Page

NAME = "First mismatch"


def mismatch_breakpoint(page: Page) -> Breakpoint | None:
    checks = (each for each in page.session.breakpoints if isinstance(each.when, Check))
    return next((each for each in checks if str(each) == NAME), None)


def mismatches_ahead(page: Page, found: Compared) -> int:
    cursor = page.cursor.main
    now = cursor.run.history.order(cursor.position - 1) if cursor.position else ()
    return sum(order > now for order in found.mismatches)


@parts.command("continue_to_mismatch")
def continue_to_mismatch(page: Page) -> None:
    def is_mismatch(run: Run, tick: int) -> bool:
        latest = compared(page)  # so that the breakpoint follows a later comparison
        return latest is not None and run.history.order(tick) in latest.mismatches

    found, session = required(page), page.session
    if not found.mismatches:
        raise Error("No node differs.")
    breakpoint = mismatch_breakpoint(page) or session.add_breakpoint(when=Check(NAME, is_mismatch))
    breakpoint.enabled = True
    if not mismatches_ahead(page, found):
        session.restart()
    session.resume()


@parts.command("reach")
def reach(page: Page, node: str) -> None:
    """Run through a node, past any breakpoints, unless it has run already."""
    found, session, cursor = compared(page), page.session, page.cursor.main
    if found is None or (target := found.graph.by_name.get(node)) not in found.graph.positions:
        return
    history, order = cursor.run.history, found.order_of(node)
    if (tick := history.find(order)) is not None and tick < cursor.position:
        return
    if isinstance(target, Execution) and (number := target.origin.call.number) is not None:
        session.seek_call(number)
    step = found.graph.positions[target] + 1  # or further on, if a long loop comes first
    while history.find(order) is None and session.seek(step).reason == "step":
        step *= 2
    if (tick := history.find(order)) is not None:
        session.seek(history.steps_done[tick + 1])


@parts.command("use_their_value")
def use_their_value(page: Page, name: str) -> None:
    found = required(page)
    with found.lock:
        ours, theirs = found.comparison.ours(name), found.comparison.theirs(name)
    if getattr(ours, "shape", None) != getattr(theirs, "shape", None):
        raise Error(f"Theirs is {describe(theirs)}, which can't stand in for {describe(ours)}.")
    page.session.edit(name, Described(theirs, "theirs"))
