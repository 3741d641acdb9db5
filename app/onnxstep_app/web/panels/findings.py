"""The Findings tab: what is wrong with the model, and what the run contradicts."""

from onnxstep.debug import Session
from onnxstep.present import Line
from onnxstep.present.card import TONES
from onnxstep_app.tabs import Badge, tab
from onnxstep_app.web import results
from onnxstep_app.web.controls import Children, empty_state
from onnxstep_app.web.page import current_page

_SEVERITIES = ["error", "warning", "note"]


def _badge(session: Session) -> Badge:
    found = current_page().findings
    return Badge(len(found), is_bad=any(each.severity == "error" for each in found))


@tab("Findings", name="findings", order=90, badge=_badge)
def findings_tab(session: Session) -> Children:
    found = sorted(current_page().findings, key=lambda each: _SEVERITIES.index(each.severity))
    if not found:
        return empty_state(
            "No faults in the model, and the run has contradicted none of its declared types."
        )
    shown = [
        results.line(Line(each.message, TONES[each.severity]), each.node, each.tensor)
        for each in found[: results.MOST_LINES]
    ]
    return results.findings(shown, len(found))
