"""The lists of a sweep: its samples, and how often each node is to blame."""

from onnxstep.comparison.sweeps.results import SampleResult, Sweep
from onnxstep_app.report import words
from onnxstep_app.web.compare.lists import db_cell
from onnxstep_app.web.elements import Element, el
from onnxstep_app.web.tables import Column, Row, row, table

MOST_SAMPLES = 5000  # of those that were compared, and again of those that couldn't be


def sample_table(sweep: Sweep, opened: str | None) -> Element:
    def one(rank: int, sample: SampleResult) -> Row:
        outcome = sample.error or words.sample_culprit(sample) or sample.verdict
        marks = {"bad": sample.verdict == "mismatch", "failed": bool(sample.error)}
        classes = [name for name, is_set in marks.items() if is_set]
        return row(
            ("–", None) if sample.error else (str(rank), rank),
            sample.name,
            outcome,
            db_cell(sample.output_db),
            classes=" ".join([*classes, *["opened"] * (sample.name == opened)]),
            action=("open_sample", {"name": sample.name}),
        )

    shown = [*sweep.compared[:MOST_SAMPLES], *sweep.failed[:MOST_SAMPLES]]
    columns = [
        Column("#", f"{14 + 7 * len(str(len(shown)))}px", "number"),
        Column("Sample", "minmax(0, 1fr)", "name", "A click opens it"),
        Column("Worst culprit", "minmax(0, 1.5fr)", "name"),
        Column("Outputs", "62px", "number", f"The worst output's total error. {words.SCALE}"),
    ]
    more = len(sweep.samples) - len(shown)
    rest = more > 0 and el("p.muted", f"And {more:,} more, which the JSON export lists.")
    return el(".samples", table(columns, [one(*each) for each in enumerate(shown, 1)]), rest)


def frequency_table(sweep: Sweep) -> Element:
    if not sweep.culprits:
        return el("p.muted.frequency", "No node is to blame in any sample.")
    rows = [
        row(x.node, (f"{x.worst:,}", x.worst), (f"{x.samples:,}", x.samples), node=x.node)
        for x in sweep.culprits
    ]
    columns = [
        Column("To blame", "minmax(0, 1fr)", "name"),
        Column("Worst", "50px", "number", "The samples in which it is the worst culprit"),
        Column("At all", "50px", "number", "The samples in which it is a culprit"),
    ]
    return el(".frequency", table(columns, rows))
