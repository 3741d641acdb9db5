"""The lists of the Precision tab."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from onnxstep.present import Column, Table, study as wording
from onnxstep.repairs import Explanation, Overflow, Rescue
from onnxstep_app.web.elements import Element, button, does, el, empty_state, icon, selects
from onnxstep_app.web.tables import MOST_ROWS, drawn

MOST_SHOWN = 200


class Listing(NamedTuple):
    size: int
    build: Callable[[], Element]


def listings(found: Explanation, rescue: Rescue | None) -> dict[str, Listing]:
    """Return the lists that have anything in them, the most telling first."""
    kept: Table[str] = Table(
        rescue.keep if rescue else [], [Column("Kept in float32", str, "name")], str
    )
    ranges = found.ranges
    if len(ranges) > MOST_ROWS:
        ranges = sorted(ranges, key=lambda each: each.headroom)
    tables: dict[str, Table[Any]] = {
        "Near misses": wording.ranges(found.near_misses),
        "Impact": wording.impacts(found),
        "Ranges": wording.ranges(ranges),
        "Constants": wording.constants(found),
        "Kept": kept,
    }
    offered = {"Overflows": Listing(len(found.overflows), lambda: _overflows(found))}
    offered |= {name: Listing(len(x.items), partial(drawn, x)) for name, x in tables.items()}
    nothing = Listing(0, lambda: empty_state("The run makes no float tensor."))
    return {name: each for name, each in offered.items() if each.size} or {"Ranges": nothing}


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
        el("p.muted", f"{wording.origin(each)} {wording.fate(each, shorten)}"),
        classes="" if each.harmless else "error",
    )


def _shared(node: str) -> Element:
    text = f"{node} makes a NaN or Inf in float32 too, so that one is not blamed."
    return el("button.finding.muted", icon("note"), el("span", text), **selects(node))
