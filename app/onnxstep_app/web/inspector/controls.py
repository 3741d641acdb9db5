"""The controls that choose what is shown of a tensor: view, slice, axes and item."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dash import html
from dash.development.base_component import Component

from onnxstep.tensors import Shape, index_text
from onnxstep.wording import clipped
from onnxstep_app.web.components import LiveInput
from onnxstep_app.web.controls import Children, aria, icon_button, shows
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


def view_tabs(showing: Showing) -> Children:
    if len(showing.offered) < 2:
        return None

    def choice(name: str) -> dict[str, Any]:
        return showing.options.changed(view=name, slice=_slice_for(showing, name), axes=())

    direct = _fitting_views(showing)
    tabs = [
        html.Button(
            VIEWS[name].title,
            className="tab",
            role="tab",
            key=name,
            **aria(selected=name == showing.view),
            **shows(**choice(name)),
        )
        for name in direct
    ]
    rest = [
        html.Option(VIEWS[name].title, value=name, **chooses(choice(name)))
        for name in showing.offered
        if name not in direct
    ]
    prompt = html.Option("More", value="", hidden=True)
    more = LiveInput(
        "select",
        [prompt, *rest],
        className="more-views",
        value="",
        key=showing.view,
        **aria(label="More views"),
    )
    return html.Div(
        [html.Div(tabs, className="tabs", role="tablist"), bool(rest) and more], className="views"
    )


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


def slice_box(showing: Showing, typed: str) -> Component:
    frame, options = showing.frame, showing.options
    box = LiveInput(
        type="text",
        value=typed if showing.slice_error else frame.text(),
        title="A slice in NumPy's syntax, such as [0, :4, ::2]",
        **aria(label="Slice", invalid=bool(showing.slice_error)),
        **chooses(options.changed(slice=VALUE, is_typed=True)),
    )
    is_narrowed = options.slice not in ("", index_text([":"] * len(frame.shape)))
    reset = icon_button("undo", "Show all", **shows(**options.changed(slice="", is_typed=False)))
    return html.Div([bool(frame.shape) and box, is_narrowed and reset], className="slice")


def axis_controls(showing: Showing) -> list[Children]:
    frame = showing.frame
    sliders = [_axis_slider(showing, axis) for axis in frame.fixed if frame.shape[axis] > 1]
    has_choice = sum(size > 1 for size in frame.shape) > 1
    pickers = [_axis_picker(showing, role) for role in range(len(frame.axes)) if has_choice]
    return [
        bool(pickers) and html.Div(pickers, className="pickers"),
        html.Div(sliders, className="sliders"),
    ]


def _axis_slider(showing: Showing, axis: int) -> Component:
    """Where the slice takes more of an axis than the view draws, the slider moves within it."""
    frame, options = showing.frame, showing.options
    at, run = frame.fixed[axis], frame.sliced[axis]
    label = clipped(frame.labels[axis][at], 40) if axis in frame.labels else ""
    if isinstance(run, range):
        choice = options.changed(at=[*options.at[:axis], VALUE, *options.at[axis + 1 :]])
    else:
        run, choice = range(frame.shape[axis]), options.changed(slice=frame.text({axis: VALUE}))
    return slider(f"axis {axis}", at, run, choice, label)


def _axis_picker(showing: Showing, role: int) -> Component:
    frame = showing.frame
    current, name = frame.axes[role], VIEWS[showing.view].roles[role - len(frame.axes)]

    def option(axis: int) -> Component:
        swap = {axis: current, current: axis}  # the axis may have another role now
        axes = [swap.get(each, each) for each in frame.axes]
        choice = showing.options.changed(
            axes=axes, slice=showing.options.slice and frame.freeing(axes)
        )
        return html.Option(f"{axis} ({frame.shape[axis]})", value=str(axis), **chooses(choice))

    picker = LiveInput(
        "select",
        [*map(option, range(len(frame.shape)))],
        value=str(current),
        title=f"The axis of the {name}, and its size",
        key=len(frame.shape),
        **aria(label=f"Axis of {name}"),
    )
    return html.Label([name, picker])


def scale_switch(showing: Showing) -> Component | None:
    options = showing.options
    if showing.view == "histogram":
        label, is_on = "Log scale", not options.linear_counts
        choice = options.changed(linear_counts=is_on)
    elif showing.view == "channels":
        label, is_on = "A scale for each tile", options.own_scales
        choice = options.changed(own_scales=not is_on)
    else:
        return None
    return html.Button(label, className="switch", **aria(pressed=is_on), **shows(**choice))


def item_sliders(levels: Sequence[Level], options: Options) -> Component:
    chosen: list[int | str] = [level.at for level in levels]
    sliders = [
        slider("item", at, range(size), options.changed(items=[*chosen[:depth], VALUE]), label)
        for depth, (at, size, label) in enumerate(levels)
    ]
    return html.Div(sliders, className="sliders")


def slider(name: str, at: int, run: range, choice: Mapping[str, Any], label: str = "") -> Component:
    """Return a slider with a box beside it, since a long axis has more positions than pixels."""
    first, last = sorted((run[0], run[-1]))
    bounds: dict[str, Any] = {
        "min": first,
        "max": last,
        "step": abs(run.step),
        "disabled": len(run) < 2,
    }
    bounds |= {"value": at, **chooses(choice)}
    return html.Div(
        [
            html.Span(name),
            LiveInput(type="range", **aria(label=name), **bounds),
            LiveInput(type="number", **aria(label=f"{name}, typed"), **bounds),
            html.Span(f"of {len(run)}", className="size"),
            bool(label) and html.Span(label, className="label clipped", title=label),
        ],
        className="slider",
    )
