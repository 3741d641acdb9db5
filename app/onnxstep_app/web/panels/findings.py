"""The Findings tab: what is wrong with the model, and what the run contradicts."""

from onnxstep.model import Finding
from onnxstep_app.web import parts
from onnxstep_app.web.elements import Child, Element, el, empty_state, icon, selects
from onnxstep_app.web.page import Page

MOST_SHOWN = 300
_SEVERITIES = ["error", "warning", "note"]


def _title(page: Page) -> Child:
    findings = page.findings
    grave = any(finding.severity == "error" for finding in findings)
    return "Findings", bool(findings) and el("span.count", len(findings), classes="bad" * grave)


@parts.tab("findings", _title, order=90)
def findings(page: Page) -> Element:
    found = sorted(page.findings, key=lambda finding: _SEVERITIES.index(finding.severity))
    if not found:
        return empty_state(
            "No faults in the model, and the run has contradicted none of its declared types."
        )
    more = len(found) - MOST_SHOWN
    return el(
        ".findings",
        map(_finding, found[:MOST_SHOWN]),
        more > 0 and el("p.muted", f"And {more:,} more."),
    )


def _finding(finding: Finding) -> Element:
    content = (
        icon("warning" if finding.severity == "warning" else finding.severity),
        el("span", finding.message),
    )
    if finding.node is None and finding.tensor is None:
        return el(".finding", content, classes=finding.severity)
    return el(
        "button.finding", content, classes=finding.severity, **selects(finding.node, finding.tensor)
    )
