"""Puts the report together. It has no script, and asks for nothing outside itself."""

import json
import os
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from onnxstep.atomic import replacing
from onnxstep.comparison.results import Comparison, Culprit
from onnxstep.comparison.sweeps.results import Sweep
from onnxstep.comparison.wording import explanation
from onnxstep.errors import Error
from onnxstep.tensors.values import describe
from onnxstep.wording import rounded
from onnxstep_app.report import words
from onnxstep_app.report.chart import chart
from onnxstep_app.report.error_curve import MARKED_CULPRITS, course_of
from onnxstep_app.report.markup import html_of
from onnxstep_app.report.pictures import heatmaps
from onnxstep_app.report.samples import samples_section
from onnxstep_app.report.tables import MOST_ROWS, folded, leading, table
from onnxstep_app.report.words import decibels
from onnxstep_app.resources import ASSETS
from onnxstep_app.web.elements import Child, Element, el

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
    title = f"{comparison.model.name} against {words.other_name(comparison)}"
    head = [
        el("meta", charset="utf-8"),
        el("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        el("meta", name="viewport", content="width=device-width, initial-scale=1"),
        el("title", title),
    ]
    body = _body(comparison, title, samples_section(sweep, sample) if sweep else None)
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
        bool(worst) and [el("h2", "Culprits"), _culprits(comparison.culprits)],
        el("h2", "Error along the run"),
        chart(course_of(comparison)),
        [_details(comparison, rank, culprit) for rank, culprit in enumerate(worst, 1)],
        el("h2", "What was compared"),
        el("p", words.coverage(comparison)),
        _inputs(comparison),
        _unchecked(comparison),
        _differences(comparison),
        _tensors(comparison),
        _exclusions(comparison),
    )


def _culprits(culprits: Sequence[Culprit]) -> Child:
    titles = ["Rank", "Created at", "Operators", "Impact", "Local", "Total"]
    rows = [_culprit_row(rank, culprit) for rank, culprit in enumerate(culprits, 1)]
    legend = (
        f"{words.SCALE}. Impact is the error of the model's outputs with only this error let in. "
        "Local is the error made from the same inputs, and total includes what was inherited."
    )
    return leading(titles, rows, "Lesser culprits", "culprits"), el("p.muted", legend)


def _culprit_row(rank: int, culprit: Culprit) -> list[Child]:
    name = words.culprit_name(culprit)
    return [
        rank,
        el("a", name, href=f"#culprit-{rank}") if rank <= MARKED_CULPRITS else name,
        ", ".join(dict.fromkeys(culprit.ops)),
        *map(decibels, (culprit.impact_db, culprit.local_db, culprit.total_db)),
    ]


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
    return heatmaps(ours, theirs, worst), el("p.muted", about)


def _inputs(comparison: Comparison) -> Child:
    names = comparison.model.graph.required_inputs
    rows = [[name, describe(comparison.ours(name))] for name in names]
    return folded("Inputs", len(rows), table(["Name", "Type"], rows))


def _unchecked(comparison: Comparison) -> Child:
    rows = [[reason, f"{count:,}"] for reason, count in words.unchecked_reasons(comparison)]
    count = comparison.counts["unchecked"]
    return folded("Unchecked tensors", count, table(["Reason", "Tensors"], rows))


def _differences(comparison: Comparison) -> Child:
    rows = [[each.kind, each.message] for each in comparison.differences]
    return folded("Structural differences", len(rows), table(["Kind", "What"], rows, "changes"))


def _tensors(comparison: Comparison) -> Child:
    checked = [each for each in comparison.tensors if each.status != "unchecked"]
    title = "Compared tensors, in the order of the run"
    if len(checked) > MOST_ROWS:
        checked.sort(key=lambda each: (each.status != "created", each.total_db or 0))
        title = "Compared tensors, worst first"
    rows: list[list[Child]] = [
        [
            each.name,
            el("span", words.STATUSES[each.status], classes=each.status),
            rounded(each.max_abs, 3),
            decibels(each.local_db),
            decibels(each.total_db),
        ]
        for each in checked
    ]
    titles = ["Tensor", "Status", "Max absolute", "Local", "Total"]
    return folded(title, len(rows), table(titles, rows, "tensors"))


def _exclusions(comparison: Comparison) -> Child:
    names = comparison.nodes_to_exclude
    listing = el("pre", json.dumps(names[:MOST_ROWS], indent=2, ensure_ascii=False))
    return folded("nodes_to_exclude for onnxruntime's quantiser, worst first", len(names), listing)
