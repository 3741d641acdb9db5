"""The lists of the Compare tab, of which one shows at a time."""

from collections.abc import Callable
from dataclasses import dataclass

from onnxstep.comparison.results import Culprit, TensorResult
from onnxstep.comparison.source import Difference
from onnxstep.comparison.wording import explanation
from onnxstep.present.blocks import Cell
from onnxstep_app.report import words
from onnxstep_app.report.error_curve import last_node
from onnxstep_app.web.compare.compared import Compared
from onnxstep_app.web.elements import Element, el, icon, selects, shows
from onnxstep_app.web.tables import Column, Row, row, table

MOST_DIFFERENCES = 300
FEW_CULPRITS = 3  # so few leave room for a reason

_IMPACT = Column("Impact", "54px", "number", f"{words.IMPACT}. {words.SCALE}")
_LOCAL = Column("Local", "50px", "number", f"{words.LOCAL}. {words.SCALE}")
_TOTAL = Column("Total", "50px", "number", f"{words.TOTAL}. {words.SCALE}")


@dataclass(frozen=True)
class Listing:
    title: str
    count: int
    build: Callable[[str | None], Element]  # given the selected node
    is_wide: bool = False  # it takes the chart's place too


def listings(found: Compared) -> dict[str, Listing]:
    """Return those that have something in them, the most telling first."""
    comparison = found.comparison
    unchecked = comparison.counts["unchecked"]
    every = {
        "culprits": Listing("Culprits", len(comparison.culprits), lambda n: _culprits(found, n)),
        "notes": Listing("Notes", len(comparison.notes), lambda _: _notes(found)),
        "changes": Listing(
            "Changes", len(comparison.differences), lambda _: _changes(found), is_wide=True
        ),
        "checked": Listing(
            "Compared", len(comparison.tensors) - unchecked, lambda n: _checked(found, n)
        ),
        "unchecked": Listing("Unchecked", unchecked, lambda n: _unchecked(found, n), is_wide=True),
    }
    return {name: listing for name, listing in every.items() if listing.count}


def db_cell(db: float | None) -> Cell:
    return words.decibels(db), db


def _culprits(found: Compared, selected: str | None) -> Element:
    def one(rank: int, culprit: Culprit) -> Row:
        figures = map(db_cell, (culprit.impact_db, culprit.local_db, culprit.total_db))
        node = last_node(found.graph, culprit)
        return row((str(rank), rank), words.culprit_name(culprit), *figures, node=node)

    rows = [one(*each) for each in enumerate(found.comparison.culprits, 1)]
    rank = found.rank_of(selected)
    width = f"{14 + 7 * len(str(len(rows)))}px"
    columns = [Column("#", width, "number"), Column("Created at", "minmax(0, 1fr)", "name")]
    current = rows[rank - 1]["node"] if rank else None
    ranking = table([*columns, _IMPACT, _LOCAL, _TOTAL], rows, current=current)
    if len(rows) > FEW_CULPRITS:
        return ranking
    reason = el("p.muted", explanation(found.comparison, found.culprit(rank or 1)))
    return el(".few", ranking, reason, style={"--rows": len(rows)})


def _notes(found: Compared) -> Element:
    def one(note: str) -> Element:
        """A note may advise an option of the command line, which is a field in the page."""
        settings = el("button.link", "Open the settings", **shows(dialog="against", against=None))
        return el(".finding", icon("note"), el("span", note, " ", " --" in note and settings))

    return el(".findings", map(one, found.comparison.notes))


def _changes(found: Compared) -> Element:
    def one(difference: Difference) -> Element:
        content = el("span.count", difference.kind), el("span", difference.message)
        if not difference.nodes:
            return el(".finding", content)
        return el("button.finding", content, **selects(difference.nodes[-1]))

    differences = found.comparison.differences
    more = len(differences) - MOST_DIFFERENCES
    rest = more > 0 and el("p.muted", f"And {more:,} more, which the JSON export lists.")
    return el(".findings", map(one, differences[:MOST_DIFFERENCES]), rest)


def _checked(found: Compared, selected: str | None) -> Element:
    def one(each: TensorResult) -> Row:
        cells = (
            each.name,
            words.STATUSES[each.status],
            db_cell(each.local_db),
            db_cell(each.total_db),
        )
        return row(*cells, node=each.node, classes="bad" * (each.status == "created"))

    rows = [one(each) for each in found.comparison.tensors if each.status != "unchecked"]
    columns = [Column("Tensor", "minmax(0, 1fr)", "name"), Column("Status", "88px")]
    return table([*columns, _LOCAL, _TOTAL], rows, current=selected)


def _unchecked(found: Compared, selected: str | None) -> Element:
    tensors = (each for each in found.comparison.tensors if each.status == "unchecked")
    rows = [row(each.name, each.reason, node=each.node) for each in tensors]
    columns = [Column("Tensor", "minmax(0, 2fr)", "name"), Column("Reason", "minmax(0, 3fr)")]
    return table(columns, rows, current=selected)
