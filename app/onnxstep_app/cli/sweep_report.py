"""A sweep over many samples, for people to read."""

from onnxstep.comparison.sweeps.results import Sweep
from onnxstep_app.cli import terminal
from onnxstep_app.cli.comparison_report import db_text
from onnxstep_app.cli.tables import print_rest, print_table
from onnxstep_app.report.words import sample_culprit

ROWS_LISTED = 10


def print_sweep(sweep: Sweep) -> None:
    wrong = sweep.counts["mismatch"]
    terminal.say(sweep.summary, style="red" if wrong else "yellow" if sweep.failed else "green")
    terminal.heading("Samples, worst first (SQNR in dB: lower is worse)")
    rows = [
        (rank, each.name, each.verdict, db_text(each.output_db), sample_culprit(each))
        for rank, each in enumerate(sweep.compared[:ROWS_LISTED], 1)
    ]
    print_table(("#", "Sample", "Verdict", "Outputs", "Worst culprit"), rows, "><<>")
    print_rest(len(sweep.compared) - ROWS_LISTED)
    if culprits := sweep.culprits:
        terminal.heading("In how many samples each node is to blame")
        counts = [(each.worst, each.samples, each.op, each.node) for each in culprits[:ROWS_LISTED]]
        print_table(("As the worst", "At all", "Operator", "Node"), counts, ">>")
        print_rest(len(culprits) - ROWS_LISTED)
    if failed := sweep.failed:
        terminal.heading("Samples that could not be compared")
        terminal.say(*(f"  {each.name}: {each.error}" for each in failed[:ROWS_LISTED]))
        print_rest(len(failed) - ROWS_LISTED)
    terminal.heading(f"The worst sample, {sweep.worst}, in full")
