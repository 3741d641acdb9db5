"""A comparison."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from onnxstep.comparison.results import (
    Comparison,
    Culprit,
    OutputResult,
    Status,
    TensorResult,
    run_of,
)
from onnxstep.comparison.wording import explanation, subject
from onnxstep.present import calls, metric
from onnxstep.present.blocks import SCALE, Column, Line, Section, Table, Tone, figures, lines, sqnr
from onnxstep.present.error_curve import last_node
from onnxstep.tensors.metrics import Metrics
from onnxstep.tensors.slices import index_text
from onnxstep.wording import MISSING, counted, decibels, percent, rounded, signed

ROWS_SHOWN, CULPRITS_EXPLAINED = 10, 3
TOTAL = "Total, with what it inherited"
LOCAL = "Local, given the same inputs"
IMPACT = "Impact on the model's outputs"
TONES: dict[str, Tone] = {"mismatch": "bad", "inconclusive": "warning", "match": "good"}
STATUSES: dict[Status, str] = {
    "match": "matches",
    "created": "differs here",
    "inherited": "inherited",
    "unchecked": "unchecked",
}

_STATUS: Column[Any] = Column("Status", lambda x: STATUSES[x.status])
_REASON: Column[Any] = Column("Reason", lambda x: x.reason)

Ranked = tuple[int, Culprit]


def sections(found: Comparison) -> list[Section]:
    worst = enumerate(found.culprits[:CULPRITS_EXPLAINED], 1)
    reasons = [
        f"  {rank}. {_nodes(each)}{explanation(found, each)}{_line(each)}" for rank, each in worst
    ]
    ranking = culprits(found, with_theirs=True)
    changes = lines(*(each.message for each in found.differences))
    goal = found.metric.goal
    ranked_by = "outputs" if goal.is_plain else goal.label
    if found.calls and found.calls.ranked_at is not None:
        ranked_by = (
            f"{'logits' if found.calls.generation else 'results'} of call {found.calls.ranked_at}"
        )
    return [
        Section(lines=[Line(found.summary, TONES[found.verdict])]),
        *(calls.sections(found.calls) if found.calls else ()),
        Section(f"Where the {goal.label} is worst", table=examples(found)),
        Section(f"Culprits, by impact on the {ranked_by} ({SCALE})", [], ranking, ROWS_SHOWN),
        Section(lines=lines(*reasons)),
        Section(f"Outputs of {found.our_side}", table=outputs(found), most=ROWS_SHOWN),
        Section("Differences in structure", changes, most=ROWS_SHOWN),
        Section("Notes", lines(*found.notes)),
        Section(lines=lines(coverage(found))),
    ]


def gist(found: Comparison) -> list[Section]:
    title = Line(f"{found.our_side} against {found.against}: {found.verdict}", "title")
    return [Section(lines=[title]), *sections(found)]


def culprits(found: Comparison, with_theirs: bool = False) -> Table[Ranked]:
    ranked = list(enumerate(found.culprits, 1))
    columns: list[Column[Ranked]] = [
        figures("#", lambda x: x[0]),
        Column("Created at", lambda x: culprit_name(x[1]), "name"),
        Column("Operators", lambda x: ", ".join(dict.fromkeys(x[1].ops)), is_extra=True),
        *metric.column(found.metric.goal, _impact_metric, "with only this error let in"),
        sqnr("Impact", lambda x: x[1].impact_db, IMPACT),
        sqnr("Local", lambda x: x[1].local_db, LOCAL),
        sqnr("Total", lambda x: x[1].total_db, TOTAL),
    ]
    if found.calls:
        columns += [figures("First call", lambda x: x[1].first_call, hint="In which it is wrong")]
    if with_theirs and any(_counterparts(found, each) for each in found.culprits):
        columns += [Column("Their tensor", lambda x: _counterparts(found, x[1]), "name")]
    return Table(ranked, columns, lambda x: last_node(run_of(found).graph, x[1]))


def examples(found: Comparison) -> Table[Any]:
    return metric.examples(found.examples)


def outputs(found: Comparison) -> Table[OutputResult]:
    """Those that weren't compared come first, and then the worst."""
    worst = sorted(found.outputs, key=lambda x: -math.inf if x.sqnr_db is None else x.sqnr_db)
    columns = [*_names("Output", worst), _STATUS, sqnr("Total", lambda x: x.sqnr_db, TOTAL)]
    columns += [_REASON] * any(each.reason for each in worst)
    writers = {x.name: row.node for x in worst if (row := found.by_name.get(x.name))}
    return Table(worst, columns, lambda x: writers.get(x.name), _tone)


def compared(tensors: Sequence[TensorResult]) -> Table[TensorResult]:
    checked = [each for each in tensors if each.status != "unchecked"]
    columns: list[Column[TensorResult]] = [
        *_names("Tensor", checked),
        _STATUS,
        figures("Max absolute", lambda x: x.max_abs, lambda x: rounded(x, 3), is_extra=True),
        sqnr("Local", lambda x: x.local_db, LOCAL),
        sqnr("Total", lambda x: x.total_db, TOTAL),
    ]
    return Table(checked, columns, lambda x: x.node, _tone)


def unchecked(found: Comparison) -> Table[TensorResult]:
    rows = [each for each in found.tensors if each.status == "unchecked"]
    return Table(rows, [Column("Tensor", lambda x: x.name, "name"), _REASON], lambda x: x.node)


def unchecked_reasons(found: Comparison) -> Table[tuple[str, int]]:
    counts = Counter(each.reason for each in unchecked(found).items).most_common()
    return Table(counts, [Column("Reason", lambda x: x[0]), figures("Tensors", lambda x: x[1])])


def coverage(found: Comparison) -> str:
    counts = found.counts
    return (
        f"Of {counted(len(found.tensors), 'tensor')}, {counts['match']:,} matching, "
        f"{counts['created']:,} with an error of their own, {counts['inherited']:,} with an "
        f"inherited one, and {counts['unchecked']:,} unchecked."
    )


def other_name(found: Comparison) -> str:
    """A file's name is quoted for a sentence, but not for a title."""
    against = found.against
    return against[1:-1] if against[:1] == against[-1:] == "'" else against


def culprit_name(culprit: Culprit) -> str:
    return last_of(culprit.nodes) or culprit.cause or f"input {', '.join(culprit.tensors)}"


def last_of(nodes: Sequence[str]) -> str:
    return "".join(nodes[-1:]) + f" +{len(nodes) - 1:,}" * (len(nodes) > 1)


def culprit_facts(culprit: Culprit) -> list[tuple[str, str]]:
    facts = [
        ("First bad level", culprit.level or ""),
        ("Cured by disabling", ", ".join(culprit.optimizers)),
        ("Cured by the option", culprit.remedy or ""),
        ("In PyTorch", culprit.source or ""),
    ]
    return [(name, text) for name, text in facts if text]


def metric_rows(metrics: Metrics) -> list[tuple[str, str]]:
    cosine, index = metrics.cosine, metrics.worst_index
    return [
        ("SQNR", decibels(metrics.sqnr_db)),
        ("Max absolute", rounded(metrics.max_abs, 3)),
        ("Max relative", rounded(metrics.max_rel, 3)),
        ("Cosine", MISSING if cosine is None else _cosine(cosine)),
        ("Max ULPs", rounded(metrics.max_ulps, 3)),
        ("Out of tolerance", percent(metrics.out_of_tolerance)),
        ("Worst element", index_text(index) if index else MISSING),
    ]


def counterpart(result: TensorResult | OutputResult) -> str:
    """Return the other side's name for a tensor, if that is not ours."""
    return "" if result.their_name == result.name else result.their_name or ""


def _impact_metric(item: Ranked) -> float | None:
    return item[1].impact_metric


def _counterparts(found: Comparison, culprit: Culprit) -> str:
    results = (found.by_name[name] for name in culprit.tensors if name in found.by_name)
    return last_of([name for each in results if (name := counterpart(each))])


def _names(title: str, results: Sequence[TensorResult | OutputResult]) -> list[Column[Any]]:
    ours: Column[Any] = Column(title, lambda x: x.name, "name")
    theirs: Column[Any] = Column("Their tensor", lambda x: x.their_name or "", "name")
    return [ours, theirs] if any(map(counterpart, results)) else [ours]


def _nodes(culprit: Culprit) -> str:
    """Name those that the table only counts."""
    return f"In {subject(culprit)}: " * (len(culprit.nodes) > 1 and not culprit.cause)


def _line(culprit: Culprit) -> str:
    return f" In PyTorch: {culprit.source}" if culprit.source else ""


def _tone(result: TensorResult | OutputResult) -> Tone:
    return "bad" if result.status == "created" else ""


def _cosine(cosine: float) -> str:
    """Keep enough digits to tell it from 1."""
    digits = 4 if cosine >= 1 else min(12, max(4, 2 - math.floor(math.log10(1 - cosine))))
    return signed(f"{cosine:.{digits}f}")
