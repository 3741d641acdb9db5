"""The lists of a sweep: its samples, and how often each node is to blame."""

from dataclasses import replace

from dash import html

from onnxstep.present import Section
from onnxstep.present.sweep import blame, samples
from onnxstep_app.web import results
from onnxstep_app.web.compare.sweeping import Swept
from onnxstep_app.web.controls import muted


def sample_lists(many: Swept, opened: str | None) -> html.Div:
    ranked = samples(list(enumerate(many.sweep.samples, 1)), many.sweep.metric.goal)
    table = replace(ranked, tone=lambda x: "muted" if x[1].error else ranked.tone(x))
    listed = results.section(
        "samples",
        Section(table=table),
        many,
        current=opened,
        key=lambda x: x[1].name,
        opens="open_sample",
    )
    counts = [muted("No node is to blame in any sample.")]
    if many.sweep.culprits:
        counts = results.section("frequency", Section(table=blame(many.sweep)), many)
    halves = [html.Div(listed, className="samples"), html.Div(counts, className="frequency")]
    has_examples = any(each.ours for each in many.sweep.samples)
    return html.Div(halves, className=f"split {'' if has_examples else 'even'}")
