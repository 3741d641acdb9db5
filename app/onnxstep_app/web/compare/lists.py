"""The lists of the Compare tab, of which one shows at a time."""

from typing import Any

from dash import html

from onnxstep.comparison import Difference, explanation
from onnxstep.present import Section, Table, comparison as described, lines
from onnxstep_app.report.scene import LEGEND, boxes_image
from onnxstep_app.web import results
from onnxstep_app.web.compare.compared import Compared
from onnxstep_app.web.controls import Children, count, muted, selects
from onnxstep_app.web.messages import in_page_words
from onnxstep_app.web.results import Listing

FEW_CULPRITS = 3  # so few leave room for a reason


def listings(found: Compared, selected: str | None) -> dict[str, Listing]:
    """Return those that have something in them, the most telling first."""
    comparison = found.comparison

    def table(name: str, title: str, rows: Table[Any]) -> Listing:
        is_wide = any(column.title in ("Their tensor", "Reason") for column in rows.columns)
        return results.listing(name, Section(title, table=rows), found, is_wide)

    every = {
        "culprits": Listing(
            "Culprits", len(comparison.culprits), lambda: _culprits(found, selected)
        ),
        "worst": Listing("Worst cases", len(comparison.examples), lambda: _worst(found), True),
        "notes": results.listing("notes", Section("Notes", lines(*comparison.notes)), found),
        "changes": Listing(
            "Changes", len(comparison.differences), lambda: _changes(found), is_wide=True
        ),
        "checked": table("checked", "Compared", described.compared(comparison.tensors)),
        "outputs": table("outputs", "Outputs", described.outputs(comparison)),
        "unchecked": table("unchecked", "Unchecked", described.unchecked(comparison)),
    }
    return {name: listing for name, listing in every.items() if listing.size}


def _culprits(found: Compared, selected: str | None) -> Children:
    table, rank = described.culprits(found.comparison), found.rank_of(selected)
    current = table.node(table.items[rank - 1]) if rank else None
    ranking = results.section("culprits", Section(table=table), found, current=current)
    if len(table.items) > FEW_CULPRITS:
        return ranking
    reason = muted(in_page_words(explanation(found.comparison, found.culprit(rank or 1))))
    return html.Div([*ranking, reason], className="few", style={"--rows": len(table.items)})


def _worst(found: Compared) -> Children:
    rows = results.section("worst", Section(table=described.examples(found.comparison)), found)
    if (drawing := boxes_image(found.comparison)) is None:
        return rows
    picture = html.Img(src=drawing, alt="Both sides' boxes on the picture")
    figure = html.Figure([html.Figcaption(LEGEND), picture], className="chart scene")
    return html.Div([html.Div(rows, className="listing"), figure], className="split")


def _changes(found: Compared) -> html.Div:
    def one(difference: Difference) -> Children:
        content = [count(difference.kind), html.Span(difference.message)]
        if not difference.nodes:
            return html.Div(content, className="finding")
        return html.Button(content, className="finding", **selects(difference.nodes[-1]))

    differences = found.comparison.differences
    return results.findings([one(x) for x in differences[: results.MOST_LINES]], len(differences))
