"""A precision study."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from onnxstep.execution.precision.constants import ChangedConstant
from onnxstep.present import metric
from onnxstep.present.blocks import Column, Line, Section, Table, Tone, figures, lines, sqnr
from onnxstep.repairs.float16.converter import Conversion
from onnxstep.repairs.float16.mixed_precision import Explanation, Rescue
from onnxstep.repairs.float16.overflows import Overflow
from onnxstep.repairs.float16.ranges import Range
from onnxstep.repairs.float16.ranking import NodeImpact
from onnxstep.repairs.float16.writing import Written
from onnxstep.tensors.metrics import EXACT_DB, RUINED_DB
from onnxstep.wording import counted, decibels, listed, magnitude, percent, size_text

TYPE_NAMES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"}
RUINED_BELOW_DB = 10  # the error is then a third of the signal

MOST_LISTED = 5
_IMPACT = "The outputs' SQNR with that node alone narrowed"


def findings(found: Explanation) -> list[Section]:
    is_bad = found.is_degraded
    harmful, unjudged, harmless = (
        [
            Line(x.first_at, "", [origin(x), fate(x)])
            for x in found.overflows
            if x.harmless == wanted
        ]
        for wanted in (False, None, True)
    )
    shared = lines(*found.in_float32_too) if is_bad else []
    lists = [
        Section("Harmful overflows, in the order that they happen", harmful),
        Section("More overflows, too many to judge", unjudged),
        Section("Harmless overflows, in the order that they happen", harmless),
        Section("Not to blame: float32 makes a NaN or Inf here too", shared),
        Section("Near misses", table=ranges(found.near_misses)),
        Section("Constants that are clamped or vanish", table=constants(found)),
        Section(f"Nodes by impact. {_IMPACT}, in dB", table=impacts(found) if is_bad else None),
    ]
    return [
        Section(lines=[Line(" ".join(verdict(found)), "bad" if is_bad else "good")]),
        *(replace(each, most=MOST_LISTED) for each in lists),
        Section("Notes", lines(*found.notes)),
    ]


def fix_sections(fix: Rescue, file: Written | None, call: Conversion | None) -> list[Section]:
    told = [f"{rescue(fix)} ({counted(fix.runs, 'forward run')})", *caveats(fix)]
    if file:
        return [Section("Fix", lines(*told, written(file, str(file.path))))]
    told += ["Add -o mixed.onnx to write that model.", conversion(call) if call else ""]
    if call and call.status != "fails":
        return [Section("Fix", lines(*told)), Section(lines=lines(*call.code))]
    return [Section("Fix", lines(*told)), Section("Kept in float32", lines(*fix.keep))]


def ranges(found: Sequence[Range]) -> Table[Range]:
    def share(title: str, count: Callable[[Range], int], hint: str) -> Column[Range]:
        return figures(
            title, lambda x: x.share(count(x)) or None, percent, f"The share that {hint}"
        )

    columns: list[Column[Range]] = [
        Column("Tensor of", lambda x: x.node or x.tensor, "name"),
        figures("Reaches", lambda x: x.largest, magnitude, is_extra=True),
        figures("Headroom", lambda x: x.headroom, headroom, "How many times larger it may get"),
        share("Over", lambda x: x.overflowing, "overflows"),
        share("Subn.", lambda x: x.subnormal, "is subnormal, and so loses digits"),
        share("Zeroed", lambda x: x.flushed, "is flushed to zero"),
    ]
    return Table(found, columns, lambda x: x.node, lambda x: "bad" if x.overflowing else "")


def impacts(found: Explanation) -> Table[NodeImpact]:
    goal = found.metric.goal

    def tone(node: NodeImpact) -> Tone:
        value = node.impact_metric
        return "bad" if value is None or goal.metric.error(value) > goal.limit else ""

    columns: list[Column[NodeImpact]] = [
        Column("Node", lambda x: x.node, "name"),
        Column("Operator", lambda x: x.op, is_extra=True),
        *metric.column(goal, _impact_metric, "with that node alone narrowed"),
        sqnr("Impact", lambda x: x.impact_db, _IMPACT),
        sqnr("Local", lambda x: x.local_db, "Its own result, from float32 inputs"),
    ]
    return Table(found.culprits, columns, lambda x: x.node, tone)


def _impact_metric(node: NodeImpact) -> float | None:
    return node.impact_metric


def constants(found: Explanation) -> Table[ChangedConstant]:
    columns: list[Column[ChangedConstant]] = [
        Column("Constant", lambda x: x.name, "name"),
        figures("Is", lambda x: x.extreme, magnitude),
        figures("Becomes", lambda x: x.becomes, magnitude),
        figures("Changed", lambda x: x.elements, lambda count: counted(count, "value")),
    ]
    return Table(found.constants, columns)


def headroom(times: float) -> str:
    return "" if times == math.inf else f"{magnitude(times)}×"


def verdict(found: Explanation) -> tuple[str, str]:
    """Return a headline, and the sentence that follows it."""
    name = TYPE_NAMES[found.policy.name] + (" with your overrides" * bool(found.policy.overrides))
    if found.failure:
        return f"Fails in {name}.", found.failure
    measured, db = found.metric, found.metric.db
    if db == RUINED_DB and found.is_degraded:
        return f"Ruined by {name}.", "An output has a new NaN, a new Inf or another shape."
    state = "Ruined by" if db < RUINED_BELOW_DB else "Degraded by"
    headline = f"{state if found.is_degraded else 'Fine in'} {name}."
    if db == EXACT_DB:
        return headline, "The outputs are exactly those of float32."
    if not measured.goal.is_plain:
        return headline, f"The {measured.standing}."
    return headline, f"The outputs reach {decibels(db)}; the target is {measured.target:g}."


def origin(overflow: Overflow) -> str:
    made = overflow.made.replace("-", "−")
    values = counted(overflow.elements, "value")
    if overflow.largest is None:
        return f"{made} in {values}, from inputs that were rounded or flushed to zero."
    what = "An input" if overflow.cause == "input" else "Its result"
    return f"{what} reaches {magnitude(overflow.largest)}: {made} in {values}."


def fate(overflow: Overflow, shorten: Callable[[str], str] = str) -> str:
    if overflow.impact_db is None:
        return "It wasn't followed alone, as there are so many."
    parts = [f"passes through {counted(len(overflow.path), 'node')}"] * bool(overflow.path)
    if overflow.turns_nan_at:
        parts.append(f"turns NaN at {shorten(overflow.turns_nan_at)}")
    if overflow.stops_at:
        parts.append(f"stops the run at {shorten(overflow.stops_at)}")
    elif overflow.outputs:
        parts.append(f"reaches the output {listed(overflow.outputs, '', most=1)}")
    elif overflow.ends_at:
        parts.append(f"ends at {listed(map(shorten, overflow.ends_at), '', most=1)}")
    *most, last = parts or ["is never read"]
    return (
        f"It {', '.join(most)}{' and ' * bool(most)}{last}.{_effect(overflow, overflow.impact_db)}"
    )


def _effect(overflow: Overflow, db: float) -> str:
    if db == EXACT_DB:
        return " The outputs don't change."
    if overflow.outputs or overflow.stops_at:
        return ""
    if db == RUINED_DB:
        return " That alone ruins the outputs."
    state = "at" if overflow.harmless else "finite but wrong:"
    return f" Alone, it leaves the outputs {state} {decibels(db)}."


def rescue(found: Rescue) -> str:
    kept = f"Keeping {len(found.keep):,} of {counted(found.nodes, 'node')} in float32"
    gives, goal = metric.figure(found.metric), found.metric.goal
    if not found.metric.is_met:
        nearest = "still ruins the outputs" if found.metric.db == RUINED_DB else f"gives {gives}"
        return f"No set of nodes reaches {goal.target_text}. {kept} comes nearest, and {nearest}."
    return f"{kept} gives {gives}." if found.keep else "No node needs to be kept in float32."


def caveats(found: Rescue) -> list[str]:
    notes = []
    if found.unable:
        notes.append(
            f"{counted(len(found.unable), 'node')} must stay float32 anyway, for holding sequences "
            f"or for an opset that lacks {TYPE_NAMES[found.policy.name]}."
        )
    if not found.complete:
        notes.append("The search stopped early, so more trials may find a smaller set.")
    return notes


def written(file: Written, name: str) -> str:
    share = (
        f" ({percent(file.size / whole)} of the original)" if (whole := file.original_size) else ""
    )
    names = listed([name, *file.others], "")
    ours = f"Wrote {names}: {size_text(file.size)}{share}, {counted(file.casts, 'Cast')}."
    ours += f" Checked by running it: {metric.judged(file.metric)}."
    if file.onnxruntime is None:
        return f"{ours} Not checked in onnxruntime: {file.onnxruntime_note}"
    return f"{ours} In onnxruntime: {metric.judged(file.onnxruntime)}."


def conversion(found: Conversion) -> str:
    if found.status == "untried":
        return f"This call of onnxruntime's converter may give less. It wasn't tried: {found.why}"
    if found.metric is None or found.onnxruntime is None:
        return f"onnxruntime's converter can't make that model: {found.why}"
    both = f"{metric.figure(found.metric)}, and in onnxruntime {found.onnxruntime.text}"
    if found.status == "fails":
        return f"onnxruntime's converter can't make that model. Its own is worse: {both}."
    return f"This call of onnxruntime's converter was run and checked: {both}."
