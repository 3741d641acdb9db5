"""A sweep over many samples."""

from onnxstep.comparison.sweep_results import CulpritCount, SampleResult, Sweep
from onnxstep.experiments.metrics.goal import Goal
from onnxstep.experiments.scoring import PLAIN
from onnxstep.present import metric
from onnxstep.present.blocks import SCALE, Column, Line, Section, Table, figures, lines, sqnr
from onnxstep.present.comparison import IMPACT, LOCAL, ROWS_SHOWN, TONES, last_of
from onnxstep.wording import MISSING

Ranked = tuple[int, SampleResult]


def sections(sweep: Sweep, analysed: str) -> list[Section]:
    """They lead up to the comparison of the sample `analysed`."""
    compared = samples(list(enumerate(sweep.compared, 1)), sweep.metric.goal)
    failed = lines(*(f"{each.name}: {each.error}" for each in sweep.failed))
    return [
        Section(lines=[Line(sweep.summary, TONES[sweep.verdict])]),
        Section(f"Samples, worst first ({SCALE})", [], compared, ROWS_SHOWN),
        Section("In how many samples each node is to blame", [], blame(sweep), ROWS_SHOWN),
        Section("Samples that could not be compared", failed, most=ROWS_SHOWN),
        Section(lines=[Line(f"The sample {analysed}, in full", "title")]),
    ]


def samples(ranked: list[Ranked], goal: Goal = PLAIN) -> Table[Ranked]:
    seen: list[Column[Ranked]] = [
        Column("Ours", lambda x: x[1].ours or "", hint="Where the metric is worst in the sample"),
        Column("Theirs", lambda x: x[1].theirs or ""),
    ]
    columns: list[Column[Ranked]] = [
        figures("#", lambda x: None if x[1].error else x[0], missing=MISSING),
        Column("Sample", lambda x: x[1].name, "name"),
        *metric.column(goal, _metric, "of this sample"),
        *(seen if any(sample.ours for _, sample in ranked) else ()),
        Column("Worst culprit", lambda x: _outcome(x[1]), "name"),
        sqnr("Outputs", lambda x: x[1].output_db, "The worst output's total error"),
        sqnr("Impact", lambda x: x[1].impact_db, IMPACT, is_extra=True),
        sqnr("Local", lambda x: x[1].local_db, LOCAL, is_extra=True),
    ]
    return Table(ranked, columns, tone=lambda x: "bad" if x[1].verdict == "mismatch" else "")


def blame(sweep: Sweep) -> Table[CulpritCount]:
    columns: list[Column[CulpritCount]] = [
        Column("To blame", lambda x: x.node, "name"),
        Column("Operator", lambda x: x.op, is_extra=True),
        figures("Worst", lambda x: x.worst, hint="The samples in which it is the worst culprit"),
        figures("At all", lambda x: x.samples, hint="The samples in which it is a culprit"),
    ]
    return Table(sweep.culprits, columns, lambda x: x.node)


def _metric(item: Ranked) -> float | None:
    return item[1].metric


def _outcome(sample: SampleResult) -> str:
    name = sample.error or last_of(sample.nodes) or sample.verdict
    return f"{name} ({sample.failure})" if sample.failure else name
