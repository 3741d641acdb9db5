"""The row of tabs under the graph, and the timeline beside them."""

from onnxstep_app.web import parts
from onnxstep_app.web.elements import Element, does, el, shows
from onnxstep_app.web.page import Page
from onnxstep_app.web.panels.status import known_steps
from onnxstep_app.web.sync import current_tab


@parts.panel("tabs")
def tabs(page: Page) -> Element:
    buttons = [
        el(
            "button.tab",
            tab.title(page),
            role="tab",
            aria_selected=name == current_tab(page),
            **shows(tab=name),
        )
        for name, tab in sorted(parts.TABS.items(), key=lambda item: item[1].order)
    ]
    timeline = el(
        "input",
        id="timeline",
        type="range",
        min=0,
        max=known_steps(page.cursor),
        value=page.cursor.step,
        title="Drag to any step",
        aria_label="Timeline",
        **does("scrub"),
    )
    return el(".drawer-head", el(".tabs", buttons, role="tablist"), timeline)
