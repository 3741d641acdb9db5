"""A repair."""

from onnxstep.present import metric
from onnxstep.present.blocks import Column, Line, Section, Table, figures, lines
from onnxstep.present.comparison import last_of
from onnxstep.repairs.splicing.results import Point, Repair, Restored
from onnxstep.wording import counted, percent, signed, size_text

ROWS_SHOWN = 10
_WEIGHTS = {
    "int8": "int8 by channel",
    "float16": "float16",
    "original": "original",
    None: "",
}


def sections(found: Repair) -> list[Section]:
    return [
        Section(
            lines=[Line(verdict(found), "good" if found.reached else "bad"), *lines(*checks(found))]
        ),
        Section("Restored, the most harmful first", table=restored(found.after), most=ROWS_SHOWN),
        Section("Metric against size", table=curve(found) if len(found.curve) > 2 else None),
        Section("Notes", lines(*found.notes)),
    ]


def gist(found: Repair) -> list[Section]:
    return sections(found)


def verdict(found: Repair) -> str:
    before, after, goal = found.before, found.after, found.after.metric.goal
    target = f"{goal.label} target of {goal.target_text}"
    if found.max_size is not None and after.file_bytes > found.max_size:
        size, most = size_text(before.file_bytes), size_text(found.max_size)
        return f"No repair fits in {most}, since {found.copy} takes {size} as it is."
    if found.is_refused:
        return f"The repair is of no use in onnxruntime, which refuses it. {change(before, after)}"
    if not found.reached:
        within = f" within {size_text(found.max_size)}" if found.max_size is not None else ""
        return f"The {target} can't be reached{within}. This comes nearest. {change(before, after)}"
    if not after.restored:
        return f"{found.copy} needs no repair: its {after.metric.standing}."
    return f"Repaired to the {target}. {change(before, after)}"


def change(before: Point, after: Point) -> str:
    growth = after.file_bytes / max(before.file_bytes, 1) - 1
    how = f"{percent(abs(growth))} {'larger' if growth >= 0 else 'smaller'}"
    return (
        f"With {counted(len(after.restored), 'region')} restored, it goes from "
        f"{before.metric.text} to {after.metric.text}, and the file is {how}, at "
        f"{size_text(after.file_bytes)}."
    )


def checks(found: Repair) -> list[str]:
    told = [f"Wrote {found.saved}, and ran it." if found.saved else "No file was saved."]
    if found.held_out:
        held = counted(len(found.held_names), "sample")
        told.append(f"On {held} held out: {metric.judged(found.held_out)}.")
    elif found.after.restored:
        told.append(
            "It was fitted to one set of inputs. Give samples to see that it holds on others."
        )
    if found.deployed:
        told.append(f"In onnxruntime: {metric.judged(found.deployed)}.")
    return [" ".join(told)]


def restored(point: Point) -> Table[Restored]:
    columns: list[Column[Restored]] = [
        Column("Region", lambda x: last_of([*x.nodes[1:], x.node]), "name"),
        Column("Operators", lambda x: ", ".join(dict.fromkeys(x.ops)), is_extra=True),
        Column("Weights", lambda x: _WEIGHTS[x.weights]),
        Column("Activations", lambda x: "quantised" if x.quantised else "float"),
        figures("Adds", lambda x: x.added_bytes, _signed_size),
    ]
    return Table(point.restored, columns, lambda x: x.node)


def curve(found: Repair) -> Table[Point]:
    goal = found.after.metric.goal
    columns: list[Column[Point]] = [
        figures("Regions", lambda x: len(x.restored)),
        figures("Bytes", lambda x: x.file_bytes),
        Column(goal.label, lambda x: x.metric.text, "number"),
    ]
    return Table(found.curve, columns)


def _signed_size(count: int) -> str:
    return signed("-" * (count < 0)) + size_text(abs(count))
