"""The report's section on a sweep over many samples."""

from onnxstep.comparison.sweeps.results import Sweep
from onnxstep_app.report import words
from onnxstep_app.report.tables import folded, leading, table
from onnxstep_app.report.words import decibels
from onnxstep_app.web.elements import Child, el


def samples_section(sweep: Sweep, analysed: str) -> Child:
    ranked: list[list[Child]] = [
        [
            rank,
            each.name,
            each.verdict,
            words.sample_culprit(each),
            *map(decibels, (each.output_db, each.impact_db, each.local_db)),
        ]
        for rank, each in enumerate(sweep.compared, 1)
    ]
    titles = ["Rank", "Sample", "Verdict", "Worst culprit", "Outputs", "Impact", "Local"]
    counts = [[x.node, x.op, f"{x.worst:,}", f"{x.samples:,}"] for x in sweep.culprits]
    columns = ["Node", "Operator", "As the worst", "At all"]
    failed = [[each.name, each.error] for each in sweep.failed]
    return [
        el("p.verdict", sweep.summary, classes=sweep.samples[0].verdict),
        el("h2", "Samples, worst first"),
        leading(titles, ranked, "Further samples", "samples"),
        folded("Samples that could not be compared", len(failed), table(["Sample", "Why"], failed)),
        bool(counts)
        and [
            el("h2", "In how many samples each node is to blame"),
            leading(columns, counts, "Further nodes", "tensors"),
        ],
        el("h2", f"The sample {analysed} in full"),
    ]
