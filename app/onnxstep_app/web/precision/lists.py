"""The lists of the Precision tab."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from onnxstep.repairs.float16.overflows import Overflow
from onnxstep.repairs.float16.ranges import Range
from onnxstep.repairs.float16.study import Explanation, Rescue
from onnxstep.wording import counted
from onnxstep_app import precision_wording as wording
from onnxstep_app.web.elements import Element, button, does, el, empty_state, icon, selects
from onnxstep_app.web.tables import Column, Row, row, table

MOST_SHOWN = 200
MOST_ROWS = 5000

_NAME = "minmax(0, 1fr)"
_RANGE_COLUMNS = [
    Column("Tensor of", _NAME, "name"),
    Column("Headroom", "74px", "number", "How many times larger it may get"),
    Column("Over", "58px", "number", "The share that overflows"),
    Column("Subn.", "58px", "number", "The share that is subnormal, and so loses digits"),
    Column("Zeroed", "58px", "number", "The share that is flushed to zero"),
]


class Listing(NamedTuple):
    title: str
    size: int
    build: Callable[[], Element]


def listings(found: Explanation, rescue: Rescue | None) -> dict[str, Listing]:
    """Return the lists that have anything in them, the most telling first."""
    misses, kept = found.near_misses, rescue.keep if rescue else []
    offered = {
        "overflows": Listing("Overflows", len(found.overflows), lambda: _overflows(found)),
        "misses": Listing("Near misses", len(misses), lambda: _ranges(misses)),
        "impact": Listing("Impact", len(found.culprits), lambda: _culprits(found)),
        "ranges": Listing("Ranges", len(found.ranges), lambda: _ranges(found.ranges)),
        "constants": Listing("Constants", len(found.constants), lambda: _constants(found)),
        "kept": Listing("Kept", len(kept), lambda: _kept(kept)),
    }
    nothing = Listing("Ranges", 0, lambda: empty_state("The run makes no float tensor."))
    return {name: each for name, each in offered.items() if each.size} or {"ranges": nothing}


def headroom_text(headroom: float) -> str:
    return "" if headroom == math.inf else f"{wording.magnitude(headroom)}×"


def _overflows(found: Explanation) -> Element:
    more, shared = len(found.overflows) - MOST_SHOWN, list(found.in_float32_too)
    return el(
        ".findings",
        map(_overflow, found.overflows[:MOST_SHOWN]),
        more > 0 and el("p.muted", f"And {more:,} more."),
        map(_shared, shared[:MOST_SHOWN]),
    )


def _overflow(each: Overflow) -> Element:
    def shorten(name: str) -> str:
        return "/".join(name.split("/")[-2:])

    name = el(
        "button.clipped.name", el("bdi", each.first_at), title=each.first_at, **selects(each.node)
    )
    go = button(
        "Go there",
        classes="small",
        title="Run in this precision, and stop after the node",
        aria_label=f"Go to {each.first_at}",
        **does("go_to_overflow", address=each.first_at),
        **selects(None),
    )
    return el(
        ".finding.overflow",
        icon("note" if each.harmless else "error"),
        name,
        el(
            "span.count",
            "harmless" if each.harmless else "harmful",
            classes="" if each.harmless else "bad",
        ),
        go,
        el("p.muted", f"{wording.birth(each)} {wording.fate(each, shorten)}"),
        classes="" if each.harmless else "error",
    )


def _shared(node: str) -> Element:
    text = f"{node} makes a NaN or Inf in float32 too, so that one is not blamed."
    return el("button.finding.muted", icon("note"), el("span", text), **selects(node))


def _ranges(ranges: Sequence[Range]) -> Element:
    if len(ranges) > MOST_ROWS:
        ranges = sorted(ranges, key=lambda each: each.headroom)[:MOST_ROWS]
    return table(_RANGE_COLUMNS, [_range_row(each) for each in ranges])


def _range_row(each: Range) -> Row:
    shares = map(each.share, (each.overflowing, each.subnormal, each.flushed))
    return row(
        each.node or each.tensor,
        (headroom_text(each.headroom), each.headroom),
        *[(wording.percent(share), share) for share in shares],
        node=each.node,
        classes="bad" if each.overflowing else "",
    )


def _culprits(found: Explanation) -> Element:
    columns = [
        Column("Node", _NAME, "name"),
        Column("Impact", "84px", "number", "The outputs' SQNR with this node alone narrowed"),
        Column("Local", "84px", "number", "The SQNR of its own result, from float32 inputs"),
    ]
    rows = [
        row(
            each.node,
            *[(wording.decibels(db), db) for db in (each.impact_db, each.local_db)],
            node=each.node,
            classes="bad" if each.impact_db < found.min_sqnr_db else "",
        )
        for each in found.culprits
    ]
    return table(columns, rows)


def _constants(found: Explanation) -> Element:
    columns = [
        Column("Constant", _NAME, "name"),
        Column("Is", "76px", "number"),
        Column("Becomes", "76px", "number"),
        Column("Changed", "84px", "number"),
    ]
    rows = [
        row(
            each.name,
            *[(wording.magnitude(value), value) for value in (each.extreme, each.becomes)],
            (counted(each.elements, "value"), each.elements),
        )
        for each in found.constants
    ]
    return table(columns, rows)


def _kept(nodes: Sequence[str]) -> Element:
    return table([Column("Kept in float32", _NAME, "name")], [row(n, node=n) for n in nodes])
