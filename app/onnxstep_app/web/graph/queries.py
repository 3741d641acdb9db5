"""What the canvas asks for on demand."""

from typing import Any

from onnxstep.execution import graphs, locate_node, locate_tensor
from onnxstep_app.web import parts
from onnxstep_app.web.graph.graph_cache import Sheet, graph_cache_of
from onnxstep_app.web.graph.labels import made_json, types_json
from onnxstep_app.web.graph.search import search
from onnxstep_app.web.graph.visit import visit_of
from onnxstep_app.web.page import Page

Json = dict[str, Any]


@parts.query("graph_sheet", uses_session=False)
def sheet_json(page: Page, graph: int, folds: Json, kept: Json | None) -> Json:
    """Return a graph's structure and first picture. `kept` is the tab's place before a reload."""
    model, sheet = page.workspace.model_id, graph_cache_of(page).sheet(graph)
    opened = kept["opened"] if kept and kept["model"] == model else None
    scene = sheet.scene(opened, folds["shapes"], folds["quantisation"])
    return {"model": model, "structure": sheet.to_json(), "scene": scene}


@parts.query("graph_scene", uses_session=False)
def scene_json(page: Page, graph: int, folds: Json, opened: list[int]) -> Json:
    return graph_cache_of(page).sheet(graph).scene(opened, folds["shapes"], folds["quantisation"])


@parts.query("graph_types", uses_session=False)
def inferred_types(page: Page, graph: int) -> list[tuple[int, str, str]]:
    sheet = graph_cache_of(page).sheet(graph)
    return types_json(sheet, sheet.types.items())


@parts.query("graph_run_types")
def run_types(page: Page, graph: int, start: int) -> Json:
    """Return the real types from a step on, for a tab that has those before it."""
    sheet = graph_cache_of(page).sheet(graph)
    visit = visit_of(sheet, page)
    return made_json(sheet, visit, start)


@parts.query("graph_body", uses_session=False)
def body(page: Page, graph: int, step: int, name: str) -> int:
    cache = graph_cache_of(page)
    return cache.body(cache.sheet(graph), step, name).id


@parts.query("graph_search")
def find(page: Page, query: str, graph: int, start: int = 0) -> Json:
    """Search the graph on screen first, then all the model's others."""
    cache = graph_cache_of(page)
    others = (cache.along(hops) for hops, _ in graphs(page.model))
    typed = []
    for sheet in dict.fromkeys([cache.sheet(graph), *others]):
        visit = visit_of(sheet, page)
        typed.append((sheet, {**sheet.types, **dict(visit.types() if visit else ())}))
    return search(query, typed, start)


@parts.query("graph_locate")
def locate(page: Page, node: str | None, tensor: str | None) -> Json:
    """Return where on the canvas a selection is."""
    selection = page.select(node, tensor)
    cache = graph_cache_of(page)
    if selection.call is not None:
        sheet = cache.of_call(selection.call)
    else:
        location = (locate_node if node else locate_tensor)(page.model, node or tensor or "")
        sheet = cache.along(location.hops)
    name = selection.tensor
    if selection.node and selection.node.is_constant:
        name = selection.node.outputs[0]
    position = sheet.graph.positions.get(selection.node) if selection.node else None
    item = _item_of_tensor(sheet, name or "") if position is None else position
    place = {"graph": sheet.id, "item": item, "tensor": sheet.catalogue.tensors.get(name or "")}
    return {"model": page.workspace.model_id, **place}


def _item_of_tensor(sheet: Sheet, name: str) -> int | None:
    """A weight has no box, so it is shown in the first step that reads it."""
    catalogue, readers = sheet.catalogue, sheet.graph.consumers.get(name)
    if name in catalogue.sources:
        return catalogue.sources[name]
    return sheet.graph.positions[readers[0]] if readers else catalogue.outputs.get(name)
