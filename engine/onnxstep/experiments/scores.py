"""How far a run's outputs are from the reference's."""

import math
import weakref
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from onnxstep.tensors import dtypes, metrics
from onnxstep.tensors.metrics import EXACT_DB, RUINED_DB, Gap
from onnxstep.tensors.scales import Channels, channels_of, power_of
from onnxstep.tensors.values import Tensor, Value

_Banded = list[tuple[Channels, list[Tensor]]]  # the axes that have several bands
_known_bands: dict[int, tuple[Tensor | None, _Banded]] = {}  # by a tensor's id, with its mask


class Sum(NamedTuple):
    """One output's part of a metric's mean."""

    output: str
    total: float
    rows: float


class Score(NamedTuple):
    """Of the worst output, so that a large one can't hide a small one. Sorts the worst first."""

    # By the metric's smooth loss. For SQNR, that is of the worst band of channels.
    rank_db: float = EXACT_DB
    db: float = EXACT_DB  # of the whole tensor, which is what is reported
    sums: tuple[Sum, ...] = ()  # towards the metric's value; none if the outputs are ruined


RUINED = Score(RUINED_DB, RUINED_DB)


def score(
    ours: Mapping[str, Value], theirs: Mapping[str, Value], real: Mapping[str, Tensor | None]
) -> Score:
    """Score by SQNR. `real` has each tensor's places that count, or None if they all do."""
    worst = Score()
    for name, value in theirs.items():
        db = output_db(ours[name], value, real[name])
        bands = _band_dbs(ours[name], value, real[name]) if RUINED_DB < db < EXACT_DB else []
        worst = Score(min(worst.rank_db, db, *bands), min(worst.db, db))
    return worst


def loss_of(db: float) -> float:
    """Return the noise as a share of the signal. Errors from different nodes add up in this."""
    return 0.0 if db >= EXACT_DB else float(10 ** (-max(db, RUINED_DB) / 10))


def db_of(loss: float) -> float:
    return Gap(1.0, math.sqrt(loss)).db


def output_db(ours: Value, theirs: Value, mask: Tensor | None) -> float:
    """Integers are ids and labels, right or wrong, so the share that changed is the noise."""
    if ours is theirs:
        return EXACT_DB
    pairs = metrics.tensor_pairs(ours, theirs)
    if pairs is None:
        return RUINED_DB
    return metrics.combined(
        _changes(a, b, mask) if _is_discrete(a) else metrics.gap(a, b, mask) for a, b in pairs
    ).db


def _is_discrete(x: Tensor) -> bool:
    return dtypes.is_integer(x.dtype) or x.dtype == bool


def _changes(ours: Tensor, theirs: Tensor, mask: Tensor | None) -> Gap:
    size = changed = 0
    for a, b, _ in metrics.chunks(ours, theirs, mask=mask):
        size, changed = size + a.size, changed + int(np.count_nonzero(a != b))
    return Gap(math.sqrt(size), math.sqrt(changed), float(changed > 0), size)


def _band_dbs(ours: Value, theirs: Value, mask: Tensor | None) -> list[float]:
    if not isinstance(ours, np.ndarray):
        return []
    found = []
    for channels, bands in _banded(ours, mask):
        with np.errstate(all="ignore"):
            noise = power_of(dtypes.widen(ours) - dtypes.widen(theirs), channels, mask)
        powers = ((channels.pooled(channels.power, b), channels.pooled(noise, b)) for b in bands)
        found += [Gap(math.sqrt(signal), math.sqrt(error)).db for signal, error in powers]
    return found


def _banded(x: Tensor, mask: Tensor | None) -> _Banded:
    """A search scores many runs against the same outputs."""
    known = _known_bands.get(id(x))
    if known is None or known[0] is not mask or x.flags.writeable:
        every = ((channels, channels.bands()) for channels in channels_of(x, mask))
        if known is None:
            weakref.finalize(x, _known_bands.pop, id(x), None)
        known = _known_bands[id(x)] = mask, [each for each in every if len(each[1]) > 1]
    return known[1]
