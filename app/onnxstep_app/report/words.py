"""How the page and the report put a comparison's figures into words."""

import math
from collections import Counter
from collections.abc import Sequence

from onnxstep.comparison.results import Comparison, Culprit, Status
from onnxstep.comparison.sweeps.results import SampleResult
from onnxstep.tensors.metrics import EXACT_DB, RUINED_DB, Metrics
from onnxstep.tensors.slices import index_text
from onnxstep.wording import rounded

TOTAL = "Total, with what it inherited"
LOCAL = "Local, given the same inputs"
IMPACT = "Impact on the model's outputs"
SCALE = "SQNR in dB: lower is worse"
STATUSES: dict[Status, str] = {
    "match": "matches",
    "created": "differs here",
    "inherited": "inherited",
    "unchecked": "unchecked",
}


def decibels(db: float | None, unit: str = "") -> str:
    """The two ends of the scale are not measurements, so they are named."""
    if db is None:
        return "–"
    if db in (EXACT_DB, RUINED_DB):
        return "exact" if db > 0 else "ruined"
    return f"{round(db, 1) + 0.0:.1f} {unit}".strip().replace("-", "−")


def other_name(comparison: Comparison) -> str:
    """A file's name is quoted for a sentence, but not for a title."""
    against = comparison.against
    return against[1:-1] if against[:1] == against[-1:] == "'" else against


def metric_rows(metrics: Metrics) -> list[tuple[str, str]]:
    cosine, index = metrics.cosine, metrics.worst_index
    return [
        ("SQNR", decibels(metrics.sqnr_db, "dB")),
        ("Max absolute", rounded(metrics.max_abs, 3)),
        ("Max relative", rounded(metrics.max_rel, 3)),
        ("Cosine", "–" if cosine is None else _cosine(cosine)),
        ("Max ULPs", rounded(metrics.max_ulps, 3)),
        ("Out of tolerance", _share(metrics.out_of_tolerance)),
        ("Worst element", index_text(index) if index else "–"),
    ]


def _cosine(cosine: float) -> str:
    """Keep enough digits to tell it from 1."""
    digits = 4 if cosine >= 1 else min(12, max(4, 2 - math.floor(math.log10(1 - cosine))))
    return f"{cosine:.{digits}f}".replace("-", "−")


def _share(share: float | None) -> str:
    if not share:
        return "–" if share is None else "none"
    if share == 1:
        return "all"
    return "over 99.9%" if share > 0.999 else f"{rounded(100 * share, 3)}%"


def culprit_name(culprit: Culprit) -> str:
    if culprit.cause and not culprit.nodes:
        return culprit.cause
    if not culprit.nodes:
        return f"input {', '.join(culprit.tensors)}"
    return _last_of(culprit.nodes)


def sample_culprit(sample: SampleResult) -> str:
    name = _last_of(sample.nodes) if sample.nodes else ""
    return f"{name} ({sample.failure})" if sample.failure else name


def _last_of(nodes: Sequence[str]) -> str:
    return nodes[-1] + (f" +{len(nodes) - 1:,}" if len(nodes) > 1 else "")


def culprit_facts(culprit: Culprit) -> list[tuple[str, str]]:
    facts = [
        ("First bad level", culprit.level or ""),
        ("Cured by disabling", ", ".join(culprit.optimizers)),
    ]
    return [(name, text) for name, text in facts if text]


def coverage(comparison: Comparison) -> str:
    counts = comparison.counts
    checked = len(comparison.tensors) - counts["unchecked"]
    return (
        f"{checked:,} of {len(comparison.tensors):,} tensors compared. "
        f"Matching: {counts['match']:,}. With an error of their own: {counts['created']:,}. "
        f"With an inherited one: {counts['inherited']:,}. Unchecked: {counts['unchecked']:,}."
    )


def unchecked_reasons(comparison: Comparison) -> list[tuple[str, int]]:
    reasons = (each.reason for each in comparison.tensors if each.status == "unchecked")
    return Counter(reasons).most_common()
