"""The error's colours and the culprits' badges on the graph."""

from collections.abc import Callable, Iterator

from onnxstep.comparison.results import RegionResult
from onnxstep_app.report.course import last_node
from onnxstep_app.report.words import decibels
from onnxstep_app.web.compare.compared import compared
from onnxstep_app.web.graph.atlas import Sheet
from onnxstep_app.web.graph.overlays import Badge, ColourMode, badges, colour_mode
from onnxstep_app.web.page import Page

BADGES = 3

# An exact or a ruined node must not stretch the scale until all the others look alike.
_WORST_DB, _BEST_DB = -20.0, 140.0


def _mode(label: str, hint: str) -> ColourMode:
    return ColourMode(
        label,
        lambda db: decibels(db, "dB"),
        hint,
        combine=min,
        scale=lambda db: -min(max(db, _WORST_DB), _BEST_DB),
    )


@colour_mode("impact", _mode("impact", "The culprits of a comparison take a colour."))
def impact(page: Page, sheet: Sheet) -> dict[str, float]:
    found = compared(page)
    culprits = reversed(found.comparison.culprits) if found else ()
    return {node: c.impact_db for c in culprits if c.impact_db is not None for node in c.nodes}


@colour_mode("local_error", _mode("local error", "Choose something under Against."))
def local_error(page: Page, sheet: Sheet) -> dict[str, float]:
    return _by_region(page, lambda region: region.local_db)


@colour_mode("total_error", _mode("total error", "Choose something under Against."))
def total_error(page: Page, sheet: Sheet) -> dict[str, float]:
    return _by_region(page, lambda region: region.total_db)


def _by_region(page: Page, figure: Callable[[RegionResult], float | None]) -> dict[str, float]:
    found = compared(page)
    regions = found.region_of.items() if found else ()
    return {node: db for node, region in regions if (db := figure(region)) is not None}


@badges
def culprit_badges(page: Page) -> Iterator[Badge]:
    if (found := compared(page)) is None:
        return
    for rank, culprit in enumerate(found.comparison.culprits[:BADGES], 1):
        if node := last_node(found.graph, culprit):
            yield Badge(node, f"culprit {rank}", "error" if rank == 1 else "warning")
