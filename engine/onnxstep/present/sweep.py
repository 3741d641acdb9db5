"""A sweep over many samples."""

from onnxstep.comparison.sweeps.results import CulpritCount, SampleResult, Sweep
from onnxstep.present.blocks import SCALE, Column, Line, Section, Table, figures, lines, sqnr
from onnxstep.present.comparison import IMPACT, LOCAL, ROWS_SHOWN, TONES, last_of
from onnxstep.wording import MISSING

Ranked = tuple[int, SampleResult]


def sections(sweep: Sweep, analysed: str) -> list[Section]:
    """They lead up to the comparison of the sample `analysed`."""
    worst = sweep.samples[0].verdict
    tone = TONES["inconclusive" if sweep.failed and worst != "mismatch" else worst]
    compared = samples(list(enumerate(sweep.compared, 1)))
    failed = lines(*(f"{each.name}: {each.error}" for each in sweep.failed))
    return [
        Section(lines=[Line(sweep.summary, tone)]),
        Section(f"Samples, worst first ({SCALE})", [], compared, ROWS_SHOWN),
        Section("In how many samples each node is to blame", [], blame(sweep), ROWS_SHOWN),
        Section("Samples that could not be compared", failed, most=ROWS_SHOWN),
        Section(lines=[Line(f"The sample {analysed}, in full", "title")]),
    ]


def samples(ranked: list[Ranked]) -> Table[Ranked]:
    columns: list[Column[Ranked]] = [
        figures("#", lambda x: None if x[1].error else x[0], missing=MISSING),
        Column("Sample", lambda x: x[1].name, "name"),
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


def _outcome(sample: SampleResult) -> str:
    name = sample.error or last_of(sample.nodes) or sample.verdict
    return f"{name} ({sample.failure})" if sample.failure else name
