"""The lists of the Precision tab."""

from typing import Any

from dash import html

from onnxstep.present import Column, Line, Section, Table, study as wording
from onnxstep.repairs import Explanation, Overflow, Rescue
from onnxstep_app.web import results
from onnxstep_app.web.components import Icon, Name
from onnxstep_app.web.controls import aria, button, count, does, empty_state, muted, selects
from onnxstep_app.web.names import name_labels
from onnxstep_app.web.results import MOST_LINES, Listing


def listings(found: Explanation, rescue: Rescue | None) -> dict[str, Listing]:
    """Return the lists that have anything in them, the most telling first."""
    kept: Table[str] = Table(
        rescue.keep if rescue else [], [Column("Kept in float32", str, "name")], str
    )
    tables: dict[str, Table[Any]] = {
        "Near misses": wording.ranges(found.near_misses),
        "Impact": wording.impacts(found),
        "Ranges": wording.ranges(found.ranges),
        "Constants": wording.constants(found),
        "Kept": kept,
    }
    offered = {"Overflows": Listing("Overflows", len(found.overflows), lambda: _overflows(found))}
    for title, table in tables.items():
        offered[title] = results.listing(title, Section(title, table=table), table)
    nothing = Listing("Ranges", 0, lambda: empty_state("The run makes no float tensor."))
    return {name: each for name, each in offered.items() if each.size} or {"Ranges": nothing}


def _overflows(found: Explanation) -> html.Div:
    shown, shared = found.overflows[:MOST_LINES], list(found.in_float32_too)
    labels = name_labels([each.first_at for each in shown])
    rows = [_overflow(each, label) for each, label in zip(shown, labels, strict=True)]
    excuse = "makes a NaN or Inf in float32 too, so that one is not blamed."
    rows += [results.line(Line(f"{x} {excuse}", "muted"), x) for x in shared[:MOST_LINES]]
    return results.findings(rows, len(found.overflows) + len(shared))


def _overflow(each: Overflow, label: Name) -> html.Div:
    def shorten(name: str) -> str:
        return "/".join(name.split("/")[-2:])

    go = button(
        "Go there",
        "small",
        title="Run in this precision, and stop after the node",
        **aria(label=f"Go to {each.first_at}"),
        **does("go_to_overflow", address=each.first_at),
        **selects(None),
    )
    tone = "" if each.harmless else "bad"
    children = [
        Icon("note" if each.harmless else "error"),
        html.Button(label, className="clipped", **selects(each.node)),
        count({True: "harmless", False: "harmful", None: "not judged"}[each.harmless], tone),
        go,
        muted(f"{wording.origin(each)} {wording.fate(each, shorten)}"),
    ]
    return html.Div(children, className=f"finding overflow {tone}")
