"""The controls that choose what is shown of a tensor: view, slice, axes and item."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from onnxstep.tensors import Shape, index_text
from onnxstep.wording import clipped
from onnxstep_app.web.elements import Child, Element, el, icon_button, shows
from onnxstep_app.web.inspector.containers import Level
from onnxstep_app.web.inspector.options import VALUE, Options, chooses
from onnxstep_app.web.inspector.showing import Showing
from onnxstep_app.web.inspector.views import VIEWS

LETTER_PIXELS, TAB_PIXELS, MENU_PIXELS = 6.6, 11, 64
_POINTS_OUT = ("heatmap", "channels", "image", "values", "line")


def jump_to(showing: Showing, index: Shape) -> dict[str, Any]:
    """Return the view state that brings an element into sight, and points it out."""
    options = showing.options
    parts = zip(index, showing.frame.sliced, strict=False)
    if not all(at in part if isinstance(part, range) else at == part for at, part in parts):
        options = replace(options, slice="", is_typed=False)
    if showing.view in _POINTS_OUT:
        return options.changed(at=index, focus=index)
    return options.changed(view="values", axes=(), at=index, focus=index)


def view_tabs(showing: Showing) -> Child:
    if len(showing.offered) < 2:
        return None

    def choice(name: str) -> dict[str, Any]:
        return showing.options.changed(view=name, slice=_slice_for(showing, name), axes=())

    direct = _fitting_views(showing)
    tabs = [
        el(
            "button.tab",
            VIEWS[name].title,
            type="button",
            role="tab",
            aria_selected=name == showing.view,
            key=name,
            **shows(**choice(name)),
        )
        for name in direct
    ]
    rest = [
        el("option", VIEWS[name].title, value=name, **chooses(choice(name)))
        for name in showing.offered
        if name not in direct
    ]
    prompt = el("option", "More", value="", hidden=True)
    more = el(
        "select.more-views", prompt, rest, value="", aria_label="More views", key=showing.view
    )
    return el(".views", el(".tabs", tabs, role="tablist"), bool(rest) and more)


def _slice_for(showing: Showing, view: str) -> str:
    """A slider's position gives way to a view that runs along its axis. The rest is kept."""
    frame, options = showing.frame, showing.options
    if options.is_typed or not options.slice:
        return options.slice
    return frame.freeing(VIEWS[view].choose_axes(dict(enumerate(frame.shape))))


def _fitting_views(showing: Showing) -> list[str]:
    """Return the views that have room as tabs. The current one always has."""

    def pixels(names: Sequence[str]) -> float:
        return sum(len(VIEWS[name].title) * LETTER_PIXELS + TAB_PIXELS for name in names)

    names, room = list(showing.offered), showing.options.width
    if pixels(names) > room:
        while len(names) > 1 and pixels(names) > room - MENU_PIXELS:
            names.pop(-2 if names[-1] == showing.view else -1)
    return names


def slice_box(showing: Showing, typed: str) -> Element:
    frame, options = showing.frame, showing.options
    box = el(
        "input",
        type="text",
        value=typed if showing.slice_error else frame.text(),
        aria_label="Slice",
        aria_invalid=bool(showing.slice_error),
        title="A slice in NumPy's syntax, such as [0, :4, ::2]",
        **chooses(options.changed(slice=VALUE, is_typed=True)),
    )
    is_narrowed = options.slice not in ("", index_text([":"] * len(frame.shape)))
    reset = icon_button("undo", "Show all", **shows(**options.changed(slice="", is_typed=False)))
    return el(".slice", bool(frame.shape) and box, is_narrowed and reset)


def axis_controls(showing: Showing) -> list[Child]:
    frame = showing.frame
    sliders = [_axis_slider(showing, axis) for axis in frame.fixed if frame.shape[axis] > 1]
    has_choice = sum(size > 1 for size in frame.shape) > 1
    pickers = [_axis_picker(showing, role) for role in range(len(frame.axes)) if has_choice]
    return [bool(pickers) and el(".pickers", pickers), el(".sliders", sliders)]


def _axis_slider(showing: Showing, axis: int) -> Element:
    """Where the slice takes more of an axis than the view draws, the slider moves within it."""
    frame, options = showing.frame, showing.options
    at, run = frame.fixed[axis], frame.sliced[axis]
    label = clipped(frame.labels[axis][at], 40) if axis in frame.labels else ""
    if isinstance(run, range):
        choice = options.changed(at=[*options.at[:axis], VALUE, *options.at[axis + 1 :]])
    else:
        run, choice = range(frame.shape[axis]), options.changed(slice=frame.text({axis: VALUE}))
    return slider(f"axis {axis}", at, run, choice, label)


def _axis_picker(showing: Showing, role: int) -> Element:
    frame = showing.frame
    current, name = frame.axes[role], VIEWS[showing.view].roles[role - len(frame.axes)]

    def option(axis: int) -> Element:
        swap = {axis: current, current: axis}  # the axis may have another role now
        axes = [swap.get(each, each) for each in frame.axes]
        choice = showing.options.changed(
            axes=axes, slice=showing.options.slice and frame.freeing(axes)
        )
        return el("option", f"{axis} ({frame.shape[axis]})", value=str(axis), **chooses(choice))

    picker = el(
        "select",
        map(option, range(len(frame.shape))),
        value=str(current),
        aria_label=f"Axis of {name}",
        title=f"The axis of the {name}, and its size",
        key=len(frame.shape),
    )
    return el("label", name, picker)


def scale_switch(showing: Showing) -> Element | None:
    options = showing.options
    if showing.view == "histogram":
        label, is_on = "Log scale", not options.linear_counts
        choice = options.changed(linear_counts=is_on)
    elif showing.view == "channels":
        label, is_on = "A scale for each tile", options.own_scales
        choice = options.changed(own_scales=not is_on)
    else:
        return None
    return el("button.switch", label, type="button", aria_pressed=is_on, **shows(**choice))


def item_sliders(levels: Sequence[Level], options: Options) -> Element:
    chosen: list[int | str] = [level.at for level in levels]
    sliders = [
        slider("item", at, range(size), options.changed(items=[*chosen[:depth], VALUE]), label)
        for depth, (at, size, label) in enumerate(levels)
    ]
    return el(".sliders", sliders)


def slider(name: str, at: int, run: range, choice: Mapping[str, Any], label: str = "") -> Element:
    """Return a slider with a box beside it, since a long axis has more positions than pixels."""
    first, last = sorted((run[0], run[-1]))
    bounds = {"min": first, "max": last, "step": abs(run.step), "disabled": len(run) < 2}
    bounds |= {"value": at, **chooses(choice)}
    return el(
        ".slider",
        el("span", name),
        el("input", type="range", aria_label=name, **bounds),
        el("input", type="number", aria_label=f"{name}, typed", **bounds),
        el("span.size", f"of {len(run)}"),
        bool(label) and el("span.label.clipped", label, title=label),
    )
