"""The error's colours and the culprits' badges on the graph."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from onnxstep.comparison import Culprit, RegionResult, addresses_of, providers_of
from onnxstep.present import last_node
from onnxstep.wording import decibels
from onnxstep_app.web.compare.compared import Compared, compared
from onnxstep_app.web.graph.graph_cache import Sheet
from onnxstep_app.web.graph.overlays import Badge, Classes, ColourMode, badges, colour_mode
from onnxstep_app.web.page import Page

BADGES = 3
_HINT = "The nodes that a comparison has measured take a colour."
_Measured = RegionResult | Culprit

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
    return _by_site(found, found.comparison.culprits, lambda each: each.impact_db) if found else {}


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


def _by_node(page: Page, figure: Callable[[_Measured], float | None]) -> dict[str, float]:
    if (found := compared(page)) is None:
        return {}
    return _by_site(found, found.comparison.regions, figure)


def _by_site(
    found: Compared, measured: Iterable[_Measured], figure: Callable[[_Measured], float | None]
) -> dict[str, float]:
    """A node takes the worst figure of its executions, and of all that runs inside it."""
    worst: dict[str, float] = {}
    for each in measured:
        if (db := figure(each)) is not None:
            nodes = addresses_of(each) if isinstance(each, Culprit) else each.nodes
            for site in (site for node in nodes for site in found.sites_around(node)):
                worst[site] = min(db, worst.get(site, db))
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
