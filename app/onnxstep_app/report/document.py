"""Puts the report together. It has no script, and asks for nothing outside itself."""

import json
import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

from onnxstep.atomic import replacing
from onnxstep.comparison import Comparison, Culprit, Sweep, explanation
from onnxstep.errors import Error
from onnxstep.present import (
    MARKED_CULPRITS,
    SCALE,
    Table,
    calls,
    comparison as words,
    error_curve_of,
    plain_table,
)
from onnxstep.present.sweep import sections as sweep_sections
from onnxstep.tensors import describe
from onnxstep_app.report.chart import chart
from onnxstep_app.report.markup import Child, Element, el, html_of
from onnxstep_app.report.pictures import heatmaps
from onnxstep_app.report.scene import LEGEND, boxes_image
from onnxstep_app.report.tables import MOST_ROWS, folded, leading, section, table
from onnxstep_app.resources import ASSETS

_DOCTYPE = "<!doctype html>"
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def check_report_path(path: str | os.PathLike[str]) -> None:
    if Path(path).is_file() and not _is_html(Path(path)):
        raise Error(f"{path} exists and is not an HTML file. Choose another name for the report.")


def save_report(content: bytes, path: str | os.PathLike[str]) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def report(comparison: Comparison, sweep: Sweep | None = None, sample: str = "") -> bytes:
    """With a sweep, the comparison is that of its `sample`."""
    title = f"{comparison.our_side} against {words.other_name(comparison)}"
    head = [
        el("meta", charset="utf-8"),
        el("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        el("meta", name="viewport", content="width=device-width, initial-scale=1"),
        el("title", title),
    ]
    body = _body(comparison, title, map(section, sweep_sections(sweep, sample) if sweep else []))
    style = (ASSETS / "report.css").read_text(encoding="utf-8")
    text = (
        f'{_DOCTYPE}\n<html lang="en"><head>{"".join(map(html_of, head))}'
        f"<style>{style}</style></head>{html_of(body)}</html>\n"
    )
    return text.encode(errors="replace")  # a file's name need not be valid Unicode


def _is_html(path: Path) -> bool:
    """A slip on the command line must not overwrite a model or its inputs."""
    if path.suffix.lower() in (".html", ".htm") or not path.stat().st_size:
        return True
    with path.open("rb") as stream:
        return stream.read(len(_DOCTYPE)) == _DOCTYPE.encode()


def _body(comparison: Comparison, title: str, samples: Child) -> Element:
    worst = comparison.culprits[:MARKED_CULPRITS]
    return el(
        "body",
        el("header", el("p.muted", f"onnxstep {version('onnxstep')}"), el("h1", title)),
        samples,
        el("p.verdict", comparison.summary, classes=comparison.verdict),
        bool(comparison.notes) and el("ul.notes", [el("li", note) for note in comparison.notes]),
        _worst_cases(comparison),
        bool(worst) and [el("h2", "Culprits"), _culprits(comparison)],
        _calls(comparison),
        el("h2", "Outputs"),
        leading(words.outputs(comparison), "Further outputs", "outputs"),
        el("h2", "Error along the run"),
        chart(error_curve_of(comparison)),
        [_details(comparison, rank, culprit) for rank, culprit in enumerate(worst, 1)],
        el("h2", "What was compared"),
        el("p", words.coverage(comparison)),
        _lists(comparison),
        _exclusions(comparison),
    )


def _worst_cases(comparison: Comparison) -> Child:
    drawing = boxes_image(comparison)
    picture = el("img.scene", src=drawing, alt="Both sides' boxes on the picture")
    return bool(comparison.examples) and [
        el("h2", f"Where the {comparison.metric.goal.label} is worst"),
        table(words.examples(comparison)),
        bool(drawing) and [picture, el("p.muted", LEGEND)],
    ]


def _calls(comparison: Comparison) -> Child:
    if (found := comparison.calls) is None:
        return None
    return [section(each) for each in calls.sections(found)], folded(
        "Every call", len(found.rows), table(calls.table(found))
    )


def _culprits(comparison: Comparison) -> Child:
    def link(item: words.Ranked) -> str | None:
        return f"#culprit-{item[0]}" if item[0] <= MARKED_CULPRITS else None

    legend = (
        f"{SCALE}. Impact is the error of the model's outputs with only this error let in. "
        "Local is the error made from the same inputs, and total includes what was inherited."
    )
    ranking = leading(words.culprits(comparison), "Lesser culprits", "culprits", link)
    return ranking, el("p.muted", legend)


def _details(comparison: Comparison, rank: int, culprit: Culprit) -> Element:
    facts = [*(words.metric_rows(culprit.metrics) if culprit.metrics else ())]
    facts += words.culprit_facts(culprit)
    return el(
        "section.card",
        el("h3", el("span.rank", rank), words.culprit_name(culprit)),
        el("p", explanation(comparison, culprit)),
        len(culprit.nodes) > 1 and el("p.muted", f"Nodes: {', '.join(culprit.nodes[:MOST_ROWS])}"),
        el("dl", [el("div", el("dt", name), el("dd", text)) for name, text in facts]),
        _pictures(comparison, culprit),
        id=f"culprit-{rank}",
    )


def _pictures(comparison: Comparison, culprit: Culprit) -> Child:
    checked = (comparison.by_name.get(name) for name in culprit.tensors)
    local = {each.name: each.local_db for each in checked if each and each.local_db is not None}
    if not local:
        return None
    name = min(local, key=local.__getitem__)
    try:
        ours, theirs = comparison.local(name), comparison.theirs(name)
        worst = comparison.metrics(name, local=True).worst_index
    except Error:
        return None  # the reason above says why there is no value
    about = f"{name}, {describe(ours)}, as each side computes it from the same inputs."
    if counterpart := words.counterpart(comparison.by_name[name]):
        about += f" Their tensor is {counterpart}."
    return heatmaps(ours, theirs, worst), el("p.muted", about)


def _lists(comparison: Comparison) -> Child:
    def listing(title: str, rows: Table[Any], count: int | None = None) -> Child:
        return folded(title, count or len(rows.items), table(rows))

    names, counts = comparison.model.graph.required_inputs, comparison.counts
    inputs = [(name, describe(comparison.ours(name))) for name in names]
    changes = [(each.kind, each.message) for each in comparison.differences]
    tensors, order = comparison.tensors, "in the order of the run"
    if len(tensors) - counts["unchecked"] > MOST_ROWS:
        tensors = sorted(tensors, key=lambda each: (each.status != "created", each.total_db or 0))
        order = "worst first"
    return (
        listing("Inputs", plain_table(inputs, "name", "text")),
        listing("Unchecked tensors", words.unchecked_reasons(comparison), counts["unchecked"]),
        listing("Structural differences", plain_table(changes, "text", "text")),
        listing(f"Compared tensors, {order}", words.compared(tensors)),
    )


def _exclusions(comparison: Comparison) -> Child:
    names = comparison.nodes_to_exclude
    listing = el("pre", json.dumps(names[:MOST_ROWS], indent=2, ensure_ascii=False))
    return folded("nodes_to_exclude for onnxruntime's quantiser, worst first", len(names), listing)
