"""Which tensor a tab is inspecting, and its value."""

from dataclasses import dataclass

from onnxstep.errors import Error
from onnxstep.execution import type_of
from onnxstep.model import ValueType
from onnxstep.tensors import Value
from onnxstep_app.web.inspector import hooks
from onnxstep_app.web.inspector.containers import Opened, open_value
from onnxstep_app.web.inspector.options import options_of
from onnxstep_app.web.inspector.pinning import pinned
from onnxstep_app.web.inspector.quantised import Real, real_values
from onnxstep_app.web.inspector.showing import Showing, facets_of, show
from onnxstep_app.web.inspector.tokens import tokens_of
from onnxstep_app.web.page import Page, Selection


@dataclass(frozen=True, eq=False)
class Inspected:
    name: str
    address: str
    value: Value = None
    real: Real | None = None
    problem: str = ""  # why there is no value


@dataclass(frozen=True, eq=False)
class Shown:
    opened: Opened
    other: hooks.Other | None
    showing: Showing | None  # None if there is no element to show
    note: str


def actual_type(selection: Selection, name: str) -> ValueType | None:
    """Return the type of a value that can be read now, without recomputing it."""
    run, call = selection.cursor.run, selection.call
    holder = call and run.holder(call, name)
    graph = holder.graph if holder else selection.graph
    if name in graph.weights and name not in graph.inputs:
        return graph.weights[name].type
    producer = graph.producers.get(name)
    if holder and producer:
        tick = run.history.find(run.made_at(holder, name))
        is_made = tick is not None and tick < selection.cursor.position
        return run.history.types(tick or 0)[producer.outputs.index(name)] if is_made else None
    try:
        return type_of(selection.value(name))
    except Error:
        return None


def chosen_name(selection: Selection) -> str:
    """Return the selected tensor, else the node's first output or input that has a value."""
    if selection.tensor or selection.node is None:
        return selection.tensor or ""
    names = [name for name in (*selection.node.outputs, *selection.node.inputs) if name]
    return next((name for name in names if actual_type(selection, name)), names[0] if names else "")


def address_of(selection: Selection, name: str) -> str:
    if selection.call is None:
        return selection.prefix + name if selection.graph.defines(name) else name
    holder = selection.cursor.run.holder(selection.call, name) or selection.call
    return holder.prefix() + name


def inspected(page: Page) -> Inspected:
    """The value is kept until the next command: reading it again might mean a replay."""
    selection = page.selection
    if selection is None or not (name := chosen_name(selection)):
        raise Error("No tensor is selected.")
    address = address_of(selection, name)

    def read() -> Inspected:
        try:
            value = selection.value(name)
        except Error as error:
            return Inspected(name, address, problem=str(error))
        real = real_values(selection.graph, name, value, selection.value)
        return Inspected(name, address, value, real)

    key = (page.workspace.revision, selection.graph, address)
    return page.workspace.cached("inspected tensor", key, read)


def shown(page: Page, selection: Selection, subject: Inspected) -> Shown:
    options, other = options_of(page.view), _other(page, selection, subject)

    def work_out() -> Shown:
        opened = open_value(subject.value, options.items)
        if opened.tensor is None:
            return Shown(opened, other, None, opened.note)
        facets, note = facets_of(opened.tensor, subject.real, other, options.items)
        showing = show(facets, options, opened.labels, tokens_of(page, selection, subject.name))
        return Shown(opened, other, showing, note)

    # The result holds on to the other value, so its id can't come to mean another.
    key = (subject, options, other and (id(other.value), other.label, other.own_label))
    return page.workspace.cached("shown tensor", key, work_out)


def _other(page: Page, selection: Selection, subject: Inspected) -> hooks.Other | None:
    if (pin := pinned(page)) and not pin.is_of(page, subject.address):
        return hooks.Other("Pinned", pin.value, real=pin.real)
    supplied = (supply(page, selection, subject.name) for supply in hooks.OTHER_SIDES)
    return next((other for other in supplied if other), None)
