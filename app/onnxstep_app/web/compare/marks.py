"""The error's colours and the culprits' badges on the graph."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from onnxstep.comparison import RegionResult, addresses_of, providers_of
from onnxstep.execution import call_of
from onnxstep.present import last_node
from onnxstep.wording import decibels
from onnxstep_app.web.compare.compared import Compared, compared
from onnxstep_app.web.graph.graph_cache import Sheet
from onnxstep_app.web.graph.overlays import Badge, Classes, ColourMode, Shown, badges, colour_mode
from onnxstep_app.web.page import Page

BADGES = 3
_HINT = "The nodes that a comparison has measured take a colour."
_Figure = tuple[Sequence[str], float]  # nodes by address, and their decibels

# An exact or a ruined node must not stretch the scale until all the others look alike.
_WORST_DB, _BEST_DB = -20.0, 140.0


def _mode(label: str, hint: str) -> ColourMode:
    return ColourMode(
        label,
        decibels,
        hint,
        combine=min,
        scale=lambda db: -min(max(db, _WORST_DB), _BEST_DB),
    )


def _provider_classes(page: Page) -> Classes:
    """The rarest comes last, so that a group shows the one node that fell back."""
    found = compared(page)
    counts = Counter(providers_of(found.comparison).values() if found else ())
    return tuple(zip(_PROVIDER_COLOURS, (name for name, _ in counts.most_common()), strict=False))


_PROVIDER_COLOURS = ("reduction", "activation", "normalisation", "control", "quantisation")
_PROVIDER = ColourMode(
    "provider", str, "Compare with a runtime to see who ran each node.", classes=_provider_classes
)


@colour_mode("impact", _mode("impact", "The culprits of a comparison take a colour."))
def impact(page: Page, sheet: Sheet) -> dict[str, float]:
    found = compared(page)
    return _by_site(found, _impacts(found)) if found else {}


def _impacts(found: Compared) -> Iterator[_Figure]:
    """No culprit looks worse than one that ranks above it, whatever the ranking went by."""
    level = -math.inf
    for each in found.comparison.culprits:
        if each.impact_db is not None:
            level = max(level, each.impact_db if each.rank_db is None else each.rank_db)
            yield addresses_of(each), Shown(level, " ".join(found.impact_of(each)).strip())


@colour_mode("local_error", _mode("local error", _HINT))
def local_error(page: Page, sheet: Sheet) -> dict[str, float]:
    return _by_node(page, lambda each: each.local_db)


@colour_mode("total_error", _mode("total error", _HINT))
def total_error(page: Page, sheet: Sheet) -> dict[str, float]:
    return _by_node(page, lambda each: each.total_db)


@colour_mode("provider", _PROVIDER)
def provider(page: Page, sheet: Sheet) -> dict[str, float]:
    found, names = compared(page), [label for _, label in _provider_classes(page)]
    ran = providers_of(found.comparison) if found else {}
    own = (node for node in sheet.graph.steps if node in ran and ran[node] in names)
    return {sheet.prefix + node.name: names.index(ran[node]) for node in own}


def _by_node(page: Page, figure: Callable[[RegionResult], float | None]) -> dict[str, float]:
    if (found := compared(page)) is None:
        return {}
    measured = ((x.nodes, db) for x in found.comparison.regions if (db := figure(x)) is not None)
    return _by_site(found, ((nodes, _dated(found, nodes, db)) for nodes, db in measured))


def _dated(found: Compared, nodes: Sequence[str], db: float) -> float:
    """The graph may be showing another call or iteration, so a figure says which it is from."""
    call = call_of(found.graph.by_name[nodes[-1]]) if nodes and db < _BEST_DB else None
    turns = [x for x in (call.outwards() if call else ()) if x.iteration is not None]
    if not turns:
        return db
    unit = "call" if turns[-1].is_model else "iteration"
    return Shown(db, f"{decibels(db)}, {unit} {turns[-1].iteration}")


def _by_site(found: Compared, figures: Iterable[_Figure]) -> dict[str, float]:
    """A node takes the worst figure of its executions, and of all that runs inside it."""
    worst: dict[str, float] = {}
    for nodes, db in figures:
        for site in (site for node in nodes for site in found.sites_around(node)):
            worst[site] = min(worst.get(site, db), db)
    return worst


@badges
def culprit_badges(page: Page) -> Iterator[Badge]:
    if (found := compared(page)) is None or page.view.get("tab") == "repair":  # which has its own
        return
    for rank, culprit in enumerate(found.comparison.culprits[:BADGES], 1):
        if node := last_node(found.graph, culprit):
            yield Badge(
                found.sites_around(node)[0], f"culprit {rank}", "error" if rank == 1 else "warning"
            )
