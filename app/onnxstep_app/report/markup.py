"""Markup as plain data, for the report. Text in it is only ever text."""

from collections.abc import Iterable
from functools import lru_cache
from html import escape
from typing import Any, TypeAlias

_VOID = {"img", "meta"}

Element: TypeAlias = dict[str, Any]
Child: TypeAlias = "Element | str | int | bool | Iterable[Child] | None"


def el(selector: str, /, *children: Child, **attributes: Any) -> Element:
    """Return an element such as `el("span.muted", "text", title="a hint", data_step=3)`.

    An attribute's name has `_` for `-`. None and False children are left out.
    """
    tag, names = _parse(selector)
    more = attributes.pop("classes", "")
    props = {name.replace("_", "-"): v for name, v in attributes.items() if v is not None}
    if names or more:
        props["class"] = f"{names} {more}" if names and more else names or more
    return {"tag": tag, "props": props, "children": _flatten(children, [])}


def html_of(element: Element | str | None) -> str:
    if not isinstance(element, dict):
        return escape(element or "", quote=False)
    tag = element["tag"]
    attributes = "".join(
        f' {name}="{escape(str(value))}"' for name, value in element["props"].items()
    )
    if tag in _VOID:
        return f"<{tag}{attributes}>"
    return f"<{tag}{attributes}>{''.join(map(html_of, element['children']))}</{tag}>"


@lru_cache(maxsize=1024)
def _parse(selector: str) -> tuple[str, str]:
    tag, *classes = selector.split(".")
    return tag or "div", " ".join(classes)


def _flatten(children: Iterable[Child], flat: list[Child]) -> list[Child]:
    for child in children:
        if isinstance(child, (dict, str)):
            flat.append(child)
        elif child is None or isinstance(child, bool):
            continue
        elif isinstance(child, int):
            flat.append(str(child))
        else:
            _flatten(child, flat)
    return flat
