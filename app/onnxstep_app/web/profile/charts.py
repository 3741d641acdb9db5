"""The Profile tab's Plotly charts. A click selects a node, and the selected node is marked."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import plotly.graph_objects as go

from onnxstep.present.profile import slowest_of
from onnxstep.profile import Group, NodeProfile, Report, RuntimeKernel, Span, spans_of
from onnxstep.wording import counted, percent, seconds_text, shortened, size_text
from onnxstep_app.web.charts import figure, label

FINEST = 1 / 1500  # of a chart's width; anything thinner is merged with its neighbours
MOST_POINTS = 3000
LANES = 4  # levels of loops, branches and functions
HUES = 5  # operators with a colour of their own
NAME_LENGTH = 70

_OTHER = "other"
_MARK = {"color": "var(--text)", "width": 1.5}


class _Bar(NamedTuple):
    lane: str
    start: float
    seconds: float
    op: str
    hover: str
    addresses: list[str]  # of the nodes in it; a click selects the first


def timeline(report: Report, selected: str | None) -> go.Figure:
    theirs = report.runtime.kernels if report.runtime else []
    width = max(report.ours.total.seconds, report.runtime.seconds if report.runtime else 0)
    bars = [
        *_bars("NumPy", spans_of(report.ours.rows), width),
        *_bars("onnxruntime", spans_of(theirs), width),
    ]
    hues = _hues(report)
    unit, scale = ("s", 1.0) if width >= 2 else ("ms", 1e3) if width >= 2e-3 else ("µs", 1e6)
    kinds: dict[str, list[_Bar]] = {op: [] for op in (*hues, _OTHER)}
    for bar in bars:
        kinds.get(bar.op, kinds[_OTHER]).append(bar)
    traces = [
        _bar_trace(op, members, hues.get(op, "var(--hue-other)"), scale, selected)
        for op, members in kinds.items()
        if members
    ]
    lanes = list(dict.fromkeys(bar.lane for bar in bars))
    return figure(
        traces,
        barmode="overlay",
        bargap=0.15,
        showlegend=True,
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        xaxis={"ticksuffix": f" {unit}", "rangemode": "tozero"},
        yaxis={
            "type": "category",
            "categoryarray": lanes[::-1],
            "fixedrange": True,
            "ticksuffix": " ",
        },
        uirevision=id(report),  # keeps the zoom when the selection changes
    )


def _hues(report: Report) -> dict[str, str]:
    slowest = [group.name for group in report.operators if group.name != _OTHER][:HUES]
    return {op: f"var(--hue-{index})" for index, op in enumerate(slowest, 1)}


def _bars(runtime: str, spans: Sequence[Span[Any]], width: float) -> Iterator[_Bar]:
    for depth in range(LANES):
        lane = f"{runtime}, depth {depth}" if depth else runtime
        level = [span for span in spans if span.depth == depth]
        for bunch in _bunches(level, width * FINEST):
            ranked = sorted(bunch, key=lambda span: -span.seconds)
            name, op, _ = _about(ranked[0].item)
            seconds = sum(span.seconds for span in bunch)
            more = f" and {len(bunch) - 1:,} more" if len(bunch) > 1 else ""
            hover = f"{_name(name)}<br>{label(op)}{more}: {seconds_text(seconds)}"
            rows = [row for span in ranked for row in _about(span.item)[2]]
            # A fused kernel takes the colour of the node that does most of its work.
            kind = rows[0].node.op if rows else op
            yield _Bar(lane, bunch[0].start, seconds, kind, hover, [row.address for row in rows])


def _bunches(spans: Sequence[Span[Any]], least: float) -> list[list[Span[Any]]]:
    bunches: list[list[Span[Any]]] = []
    for span in spans:
        if bunches and span.start + span.seconds - bunches[-1][0].start < least:
            bunches[-1].append(span)
        else:
            bunches.append([span])
    return bunches


def _about(item: NodeProfile | RuntimeKernel) -> tuple[str, str, list[NodeProfile]]:
    if isinstance(item, RuntimeKernel):
        return item.name, item.op, item.rows
    return item.address, item.node.op, [item]


def _bar_trace(
    op: str, bars: Sequence[_Bar], hue: str, scale: float, selected: str | None
) -> go.Bar:
    outline = {
        "color": "var(--text)",
        "width": [2 * (selected in bar.addresses) for bar in bars],
    }
    return go.Bar(
        name=label(shortened(op, 24)),
        orientation="h",
        y=[bar.lane for bar in bars],
        base=[bar.start * scale for bar in bars],
        x=[bar.seconds * scale for bar in bars],
        customdata=[next(iter(bar.addresses), "") for bar in bars],
        hovertext=[bar.hover for bar in bars],
        hoverinfo="text",
        marker={"color": hue, "line": outline},
    )


class _Tile(NamedTuple):
    key: str
    parent: str
    name: str
    seconds: float
    hover: str
    address: str | None
    colour: str


def icicle(report: Report, selected: str | None) -> go.Figure:
    tiles = list(_tiles(report, report.scopes, "0", "", selected))
    whole = report.ours.total.seconds or 1
    trace = go.Icicle(
        ids=[tile.key for tile in tiles],
        parents=[tile.parent for tile in tiles],
        labels=[f"{_name(tile.name)} {percent(tile.seconds / whole)}" for tile in tiles],
        # Rounding must not make the parts more than their whole, which Plotly refuses to draw.
        values=[tile.seconds * (1 - 1e-9 * tile.key.count(".")) for tile in tiles],
        branchvalues="total",
        customdata=[tile.address or "" for tile in tiles],
        hovertext=[tile.hover for tile in tiles],
        hoverinfo="text",
        marker={
            "colors": [tile.colour for tile in tiles],
            "line": {"color": "var(--surface)", "width": 1},
        },
        textfont={"color": "var(--text)", "size": 11},
        textposition="middle left",
        tiling={"orientation": "v"},
        leaf={"opacity": 1},
        pathbar={"thickness": 14},  # the way back out of a scope
        maxdepth=5,
        sort=False,
    )
    return figure(
        [trace],
        margin={"l": 0, "r": 0, "t": 17, "b": 4},
        uniformtext={"minsize": 10, "mode": "hide"},
        uirevision=id(report),
    )


def _tiles(
    report: Report, group: Group, key: str, parent: str, selected: str | None
) -> Iterator[_Tile]:
    total, least = group.total, report.ours.total.seconds * FINEST
    hover = _hover(report, group.path or group.name, counted(total.nodes, "node"), group.rows)
    holds = any(row.address == selected for row in group.rows)
    colour = "var(--tile-selected)" if holds else "var(--tile)"
    yield _Tile(key, parent, group.name, total.seconds, hover, slowest_of(group.rows), colour)
    for index, child in enumerate(group.children):
        if child.total.seconds >= least:
            yield from _tiles(report, child, f"{key}.{index}", key, selected)
    for index, row in enumerate(group.members, len(group.children)):
        if row.own_seconds >= least:
            hover = _hover(report, row.address, row.node.op, [row])
            colour = "var(--tile-selected)" if row.address == selected else "var(--tile-node)"
            place = f"{key}.{index}", key
            yield _Tile(*place, row.node.op, row.own_seconds, hover, row.address, colour)


def _hover(report: Report, name: str, kind: str, rows: Sequence[NodeProfile]) -> str:
    ours, theirs = sum(row.own_seconds for row in rows), report.runtime_seconds(rows)
    text = f"{_name(name)}<br>{label(kind)}: {seconds_text(ours)} in NumPy"
    return text if theirs is None else f"{text}, {seconds_text(theirs)} in onnxruntime"


def memory(report: Report, selected: str | None) -> go.Figure:
    steps = list(enumerate((row for row in report.ours.rows if not row.body), 1))
    stride = max(1, -(-len(steps) // MOST_POINTS))
    buckets = (steps[start : start + stride] for start in range(0, len(steps), stride))
    points = [max(bucket, key=lambda step: step[1].live_bytes) for bucket in buckets]
    area = {
        "mode": "lines",
        "hoverinfo": "text",
        "fill": "tozeroy",
        "line": {"shape": "hvh", "width": 1.2},
    }
    peak = {
        "mode": "markers",
        "marker": {"color": "var(--bad)", "size": 8},
        "cliponaxis": False,
        "hoverinfo": "skip",
    }
    return figure(
        [
            _memory_trace(points, **area),
            _memory_trace([step for step in steps if step[1] is report.ours.peak], **peak),
        ],
        shapes=[
            {"type": "line", "x0": x, "x1": x, "y0": 0, "y1": 1, "yref": "paper", "line": _MARK}
            for x, row in steps
            if row.address == selected
        ],
        hovermode="x",
        hoverdistance=-1,
        xaxis={"showgrid": False, "tickprefix": "node ", "showtickprefix": "first"},
        yaxis={"tickformat": "~s", "ticksuffix": "B ", "rangemode": "tozero", "fixedrange": True},
        uirevision=id(report),
    )


def _memory_trace(points: Sequence[tuple[int, NodeProfile]], **style: Any) -> go.Scatter:
    return go.Scatter(
        x=[x for x, _ in points],
        y=[row.live_bytes for _, row in points],
        customdata=[row.address for _, row in points],
        hovertext=[f"{_name(r.address)}<br>{size_text(r.live_bytes)} live" for _, r in points],
        **style,
    )


def _name(text: str) -> str:
    return label(shortened(text, NAME_LENGTH))
