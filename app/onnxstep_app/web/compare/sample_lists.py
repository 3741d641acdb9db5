"""The lists of a sweep: its samples, and how often each node is to blame."""

from typing import Any

from onnxstep.comparison import Sweep
from onnxstep.present.sweep import Ranked, blame, samples
from onnxstep_app.web.elements import Element, el
from onnxstep_app.web.tables import MOST_ROWS, drawn


def sample_table(sweep: Sweep, opened: str | None) -> Element:
    def opening(item: Ranked) -> dict[str, Any]:
        _, sample = item
        marks = {"bad": sample.verdict == "mismatch", "failed": sample.error}
        classes = [name for name, is_set in marks.items() if is_set]
        classes += ["opened"] * (sample.name == opened)
        return {"classes": " ".join(classes), "action": ("open_sample", {"name": sample.name})}

    # Those that couldn't be compared come last, but must not fall off the end.
    ranked = list(enumerate(sweep.samples, 1))
    ranked.sort(key=lambda item: item[0] > MOST_ROWS // 2 and not item[1].error)
    return el(".samples", drawn(samples(ranked), more=opening))


def frequency_table(sweep: Sweep) -> Element:
    if not sweep.culprits:
        return el("p.muted.frequency", "No node is to blame in any sample.")
    return el(".frequency", drawn(blame(sweep)))
