"""A run of many calls: what each gave, and how it stands to the other side's."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from onnxstep.comparison.call_results import CallResult, CallsResult
from onnxstep.present.blocks import Column, Section, Table, figures, lines, sqnr
from onnxstep.programs.generation import Choice, Generation, candidates
from onnxstep.tensors.statistics import peak
from onnxstep.tensors.values import Value
from onnxstep.wording import decibels, percent, rounded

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


def drift(row: CallResult) -> str:
    said = [
        f"They choose {row.theirs}" * row.parts,
        "" if row.kl is None else f"KL {rounded(row.kl, 2)}",
        "" if row.margin is None else f"margin {rounded(row.margin, 3)}",
        f"SQNR {decibels(row.sqnr_db)}",
    ]
    return ", ".join(filter(None, said))


def choices(script: Generation, made: Sequence[Choice], row: int) -> Table[int]:
    """Return a table of one text's tokens, and their closest rivals."""
    label = script.vocabulary.label

    @lru_cache(256)
    def rivals(call: int) -> str:
        best = candidates(made[call].logits[row], 3)
        return ", ".join(f"{label(n)} {percent(p) if p == p else 'NaN'}" for n, p in best)

    columns: list[Column[int]] = [
        figures("Call", int),
        Column("Token", lambda call: label(int(made[call].tokens[row]))),
        Column("Best candidates", rivals),
    ]
    return Table(range(len(made)), columns)


def results(made: Sequence[Mapping[str, Value]]) -> Table[int]:
    """Return a table of a stream's outputs. A tensor stands as its largest magnitude."""

    def column(name: str) -> Column[int]:
        is_number = getattr(made[0][name], "size", 0) == 1 and made[0][name].dtype.kind in "fiu"
        value = (lambda x: x.item()) if is_number else peak
        title = name if is_number else f"max |{name}|"
        return figures(title, lambda call: value(made[call][name]), rounded)

    return Table(range(len(made)), [figures("Call", int), *map(column, list(made[0])[:4])])
