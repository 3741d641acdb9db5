"""A precision study in words, the same on the command line and on the page."""

import re
from collections.abc import Callable, Sequence

from onnxstep.repairs.float16.converter import Conversion
from onnxstep.repairs.float16.overflows import Overflow
from onnxstep.repairs.float16.study import Explanation, Rescue
from onnxstep.repairs.float16.writing import Written
from onnxstep.tensors.metrics import EXACT_DB, RUINED_DB
from onnxstep.wording import counted, size_text

TYPE_NAMES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"}
RUINED_BELOW_DB = 10  # the error is then a third of the signal

Shorten = Callable[[str], str]


def decibels(db: float) -> str:
    """Round down, so that a figure that misses its target never seems to meet it."""
    if db in (EXACT_DB, RUINED_DB):
        return "exact" if db > 0 else "ruined"
    return f"{db * 10 // 1 / 10:.1f} dB".replace("-", "−")


def magnitude(value: float) -> str:
    text = f"{value:,.0f}" if 1000 <= abs(value) < 1e7 else f"{value:.3g}"
    return re.sub(r"e\+?(-?)0*", r"e\1", text).replace("-", "−").replace("inf", "∞")


def percent(share: float) -> str:
    return (
        ""
        if not share
        else "<0.01%"
        if share < 1e-4
        else f"{100 * share:.{3 if share >= 0.1 else 2}g}%"
    )


def verdict(found: Explanation) -> tuple[str, str]:
    """Return a headline, and the sentence that follows it."""
    name = TYPE_NAMES[found.policy.name] + (" with your overrides" * bool(found.policy.overrides))
    if found.failure:
        return f"Fails in {name}.", found.failure
    if found.sqnr_db == RUINED_DB:
        return f"Ruined by {name}.", "An output has a new NaN, a new Inf or another shape."
    state = "Ruined by" if found.sqnr_db < RUINED_BELOW_DB else "Degraded by"
    headline = f"{state if found.is_degraded else 'Fine in'} {name}."
    if found.sqnr_db == EXACT_DB:
        return headline, "The outputs are exactly those of float32."
    return (
        headline,
        f"The outputs reach {decibels(found.sqnr_db)}; the target is {found.min_sqnr_db:g}.",
    )


def birth(overflow: Overflow) -> str:
    made = overflow.made.replace("-", "−")
    values = counted(overflow.elements, "value")
    if overflow.largest is None:
        return f"{made} in {values}, from inputs that were rounded or flushed to zero."
    what = "An input" if overflow.cause == "input" else "Its result"
    return f"{what} reaches {magnitude(overflow.largest)}: {made} in {values}."


def fate(overflow: Overflow, shorten: Shorten = str) -> str:
    parts = [f"passes through {counted(len(overflow.path), 'node')}"] * bool(overflow.path)
    if overflow.turns_nan_at:
        parts.append(f"turns NaN at {shorten(overflow.turns_nan_at)}")
    if overflow.stops_at:
        parts.append(f"stops the run at {shorten(overflow.stops_at)}")
    elif overflow.outputs:
        parts.append(f"reaches the output {_some(overflow.outputs)}")
    elif overflow.ends_at:
        parts.append(f"ends at {_some([shorten(name) for name in overflow.ends_at])}")
    *most, last = parts or ["is never read"]
    return f"It {', '.join(most)}{' and ' * bool(most)}{last}.{_effect(overflow)}"


def _effect(overflow: Overflow) -> str:
    if overflow.impact_db == EXACT_DB:
        return " The outputs don't change."
    if overflow.outputs or overflow.stops_at:
        return ""
    if overflow.impact_db == RUINED_DB:
        return " That alone ruins the outputs."
    state = "at" if overflow.harmless else "finite but wrong:"
    return f" Alone, it leaves the outputs {state} {decibels(overflow.impact_db)}."


def _some(names: Sequence[str]) -> str:
    return names[0] + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")


def rescue(found: Rescue, target: float) -> str:
    kept = f"Keeping {len(found.keep):,} of {counted(found.nodes, 'node')} in float32"
    gives = "exact outputs" if found.sqnr_db == EXACT_DB else decibels(found.sqnr_db)
    if not found.reached:
        nearest = "still ruins the outputs" if found.sqnr_db == RUINED_DB else f"gives {gives}"
        return f"No set of nodes reaches {target:g} dB. {kept} comes nearest, and {nearest}."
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


def written(file: Written, name: str, target: float) -> str:
    def figure(db: float) -> str:
        return decibels(db) + (", which misses the target" if db < target else "")

    share = f" ({file.size / file.original_size:.0%} of the original)" if file.original_size else ""
    ours = f"Wrote {name}: {size_text(file.size)}{share}, {counted(file.casts, 'Cast')}."
    ours += f" Checked by running it: {figure(file.sqnr_db)}."
    if file.onnxruntime_db is None:
        return f"{ours} Not checked in onnxruntime: {file.onnxruntime_note}"
    return f"{ours} In onnxruntime: {figure(file.onnxruntime_db)}."


def conversion(found: Conversion) -> str:
    if found.status == "untried":
        return f"This call of onnxruntime's converter may give less. It wasn't tried: {found.why}"
    if found.sqnr_db is None or found.onnxruntime_db is None:
        return f"onnxruntime's converter can't make that model: {found.why}"
    figures = f"{decibels(found.sqnr_db)}, and in onnxruntime {decibels(found.onnxruntime_db)}"
    if found.status == "fails":
        return f"onnxruntime's converter can't make that model. Its own is worse: {figures}."
    return f"This call of onnxruntime's converter was run and checked: {figures}."
