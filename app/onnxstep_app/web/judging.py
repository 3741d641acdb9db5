"""The fields that say how outputs are judged, for whatever measures an error."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from dash import html

from onnxstep.errors import Error
from onnxstep.experiments import METRICS, Goal, goal_of
from onnxstep_app.web.controls import Id, choice_field, text_field
from onnxstep_app.web.page import Page

OWN = "own"
_ABOUT = {
    "sqnr": "sqnr: decibels",
    "cosine": "cosine: of each row",
    "embedding": "embedding: cosine of the mean token",
    "top1": "top1: the same best class",
    "top5": "top5: among our best five",
    "kl": "kl: divergence of the softmax",
    "detections": "detections: F1 of boxes",
    "iou": "iou: overlap of masks",
}


class Judged(NamedTuple):
    """As the options of the same names take them."""

    metric: str | None = None
    target: float | None = None
    focus: tuple[str, ...] = ()

    def goal(self, needs_target: bool = False) -> Goal:
        return goal_of(*self, needs_target)


def mask_field(id: Id, page: Page, mask: str | None) -> html.Div:
    inputs = [(name, name) for name in page.model.graph.required_inputs]
    options = [("", "Automatic"), ("none", "None"), *inputs]
    return choice_field(id, "Padding mask", options, mask if mask in dict(options) else "")


def goal_fields(id: Callable[[str], Id], given: Judged, usual_target: str) -> html.Div:
    """`id` makes a field's id from its name. `judged_by` takes their values by those names."""
    metric, target = given.metric or "sqnr", "" if given.target is None else f"{given.target:g}"
    options = [*((name, _ABOUT.get(name, name)) for name in METRICS), (OWN, "A function of my own")]
    first = [
        choice_field(id("metric"), "Metric", options, metric if metric in METRICS else OWN),
        text_field(id("target"), "Target", target, placeholder=usual_target),
    ]
    second = [
        text_field(
            id("focus"),
            "Focus",
            "; ".join(given.focus),
            placeholder="Such as logits[:, -1]",
            is_code=True,
        ),
        text_field(
            id("function"),
            "Own function",
            "" if metric in METRICS else metric,
            placeholder="FILE.py:NAME",
            is_code=True,
        ),
    ]
    return html.Div(
        [html.Div(each, className="fields") for each in (first, second)], className="goal"
    )


def judged_by(fields: Mapping[str, str], needs_target: bool = False) -> Judged:
    """Raises Error now, while the form is still open, for what would fail later."""
    metric, text = fields["metric"], fields["target"].strip()
    if metric == OWN and not (metric := fields["function"].strip()):
        raise Error("Name your function as FILE.py:NAME. It is given both sides' outputs.")
    try:
        target = float(text) if text else None
    except ValueError:
        raise Error(f"The target is a number, such as 40 or 0.99, and '{text}' is not.") from None
    focus = tuple(filter(None, map(str.strip, fields["focus"].split(";"))))
    found = Judged(None if metric == "sqnr" else metric, target, focus)
    found.goal(needs_target)
    return found
