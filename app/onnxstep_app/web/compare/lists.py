"""The lists of the Compare tab, of which one shows at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from onnxstep.comparison import Difference, explanation
from onnxstep.present import Table, comparison as described
from onnxstep_app.web.compare.compared import Compared
from onnxstep_app.web.elements import Element, el, icon, selects, shows
from onnxstep_app.web.tables import drawn

MOST_DIFFERENCES = 300
FEW_CULPRITS = 3  # so few leave room for a reason


@dataclass(frozen=True)
class Listing:
    title: str
    count: int
    build: Callable[[str | None], Element]  # given the selected node
    is_wide: bool = False  # it takes the chart's place too


def listings(found: Compared) -> dict[str, Listing]:
    """Return those that have something in them, the most telling first."""
    comparison = found.comparison
    every = {
        "culprits": Listing("Culprits", len(comparison.culprits), lambda n: _culprits(found, n)),
        "notes": Listing("Notes", len(comparison.notes), lambda _: _notes(found)),
        "changes": Listing(
            "Changes", len(comparison.differences), lambda _: _changes(found), is_wide=True
        ),
        "checked": _listing("Compared", described.compared(comparison.tensors)),
        "outputs": _listing("Outputs", described.outputs(comparison)),
        "unchecked": _listing("Unchecked", described.unchecked(comparison)),
    }
    return {name: listing for name, listing in every.items() if listing.count}


def _listing(title: str, table: Table[Any]) -> Listing:
    is_wide = any(column.title in ("Their tensor", "Reason") for column in table.columns)
    return Listing(title, len(table.items), partial(drawn, table), is_wide)


def _culprits(found: Compared, selected: str | None) -> Element:
    table, rank = described.culprits(found.comparison), found.rank_of(selected)
    ranking = drawn(table, table.node(table.items[rank - 1]) if rank else None)
    if len(table.items) > FEW_CULPRITS:
        return ranking
    reason = el("p.muted", explanation(found.comparison, found.culprit(rank or 1)))
    return el(".few", ranking, reason, style={"--rows": len(table.items)})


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
