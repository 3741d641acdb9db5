"""A comparison, for people to read: one sentence and a short ranked list."""

from onnxstep.comparison.results import Comparison, Culprit
from onnxstep.wording import counted
from onnxstep_app.cli import terminal
from onnxstep_app.cli.tables import print_rest, print_table

CULPRITS_LISTED, CULPRITS_EXPLAINED, DIFFERENCES_LISTED = 10, 3, 10
_STYLES: dict[str, terminal.Style] = {"mismatch": "red", "inconclusive": "yellow", "match": "green"}


def print_comparison(comparison: Comparison) -> None:
    terminal.say(comparison.summary, style=_STYLES[comparison.verdict])
    if comparison.culprits:
        _print_culprits(comparison.culprits)
    if differences := comparison.differences:
        terminal.heading("Differences in structure")
        terminal.say(*(f"  {each.message}" for each in differences[:DIFFERENCES_LISTED]))
        print_rest(len(differences) - DIFFERENCES_LISTED)
    if comparison.notes:
        terminal.heading("Notes")
        terminal.say(*(f"  {note}" for note in comparison.notes))
    counts = ", ".join(f"{count:,} {name}" for name, count in comparison.counts.items())
    db = comparison.output_db
    terminal.say()
    terminal.say(
        f"Tensors: {counts}." + ("" if db is None else f" Worst output: {db_text(db)} dB.")
    )


def _print_culprits(culprits: list[Culprit]) -> None:
    terminal.heading("Culprits, by impact on the outputs (SQNR in dB: lower is worse)")
    rows = [
        (
            rank,
            db_text(each.impact_db),
            db_text(each.local_db),
            db_text(each.total_db),
            *_place(each),
        )
        for rank, each in enumerate(culprits[:CULPRITS_LISTED], 1)
    ]
    print_table(("#", "Impact", "Local", "Total", "Operators", "Nodes"), rows, ">>>>")
    print_rest(len(culprits) - CULPRITS_LISTED)
    terminal.say()
    explained = enumerate(culprits[:CULPRITS_EXPLAINED], 1)
    terminal.say(*(f"  {rank}. {each.reason}" for rank, each in explained))


def _place(culprit: Culprit) -> tuple[str, str]:
    nodes, ops = culprit.nodes, culprit.ops
    if not nodes:
        return ("", culprit.cause) if culprit.cause else ("(input)", ", ".join(culprit.tensors))
    if len(nodes) <= 3:
        return ", ".join(ops), ", ".join(nodes)
    return f"{ops[0]} … {ops[-1]}", f"{nodes[0]} … {nodes[-1]} ({counted(len(nodes), 'node')})"


def db_text(figure: float | None) -> str:
    return "" if figure is None else f"{figure:.1f}"
