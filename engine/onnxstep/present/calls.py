"""The calls of a comparison."""

from onnxstep.comparison.call_results import CallResult, CallsResult
from onnxstep.present.blocks import Column, Section, Table, figures, lines, sqnr
from onnxstep.wording import rounded

ROWS_SHOWN = 12
KL = "The divergence of their choices from ours. Higher is worse"
MARGIN = "By how much our best choice leads the next, in logits. A small one is easily flipped"


def sections(calls: CallsResult) -> list[Section]:
    """Of many calls, show the first that part and then the worst."""
    worst = sorted(calls.rows, key=lambda x: (0, x.call) if x.parts else (1, *x.severity))
    rows = sorted(worst[:ROWS_SHOWN], key=lambda each: each.call)
    title = (
        "Calls" if len(rows) == len(calls.rows) else f"{len(rows)} of the {len(calls.rows):,} calls"
    )
    texts = (calls.generation or {}).get("text") or ()
    return [
        Section("Our text", lines(*(f'"{text}"' for text in texts))),
        Section(title, table=table(calls, rows)),
    ]


def table(calls: CallsResult, rows: list[CallResult] | None = None) -> Table[CallResult]:
    columns: list[Column[CallResult]] = [figures("Call", lambda x: x.call)]
    if any(each.kl is not None for each in calls.rows):
        columns += [
            Column("Ours", lambda x: x.ours),
            Column("Theirs", lambda x: x.theirs if x.parts or not calls.generation else ""),
            figures("KL", lambda x: x.kl, lambda x: rounded(x, 2), KL),
            figures("Margin", lambda x: x.margin, lambda x: rounded(x, 3), MARGIN),
        ]
    columns += [
        sqnr("SQNR", lambda x: x.sqnr_db, "Of what the call decides by"),
        figures("Max absolute", lambda x: x.max_abs, lambda x: rounded(x, 3), is_extra=True),
    ]
    items = calls.rows if rows is None else rows
    return Table(items, columns, tone=lambda x: "bad" if x.parts else "")
