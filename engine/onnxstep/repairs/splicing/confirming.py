"""Takes cures that reach the target on the search's samples further, until they hold elsewhere."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from onnxstep.experiments.metrics.goal import Measured
from onnxstep.repairs.checking import UncheckedError
from onnxstep.repairs.samples import Sample
from onnxstep.repairs.splicing.cures import WHOLE
from onnxstep.repairs.splicing.search import Search
from onnxstep.repairs.splicing.splicer import Cures

STRIDE, STRIDES = 0.85, 8
NEAR = 2  # times our loss. Beyond that, onnxruntime's figure is its own fault


def holds(held_out: Measured | None) -> bool:
    """Samples in which the metric has nothing to count say nothing against a repair."""
    return held_out is None or held_out.value is None or held_out.is_met


def confirmed(search: Search, cures: Cures, held: Sequence[Sample], most: float) -> Iterator[Cures]:
    """Yield these cures and the next few, as far as they hold on the samples that were held out."""
    later = islice(search.strides(cures, most, STRIDE), STRIDES)
    whole = dict.fromkeys(search.trials.splicing.regions, WHOLE)
    for each in chain([cures], (x for x in later if x != whole)):
        if (not held or holds(search.trials.measure(each, held))) and search.passes(each):
            yield each


def deployable(search: Search, options: Iterator[Cures], samples: Sequence[Sample]) -> Cures | None:
    """A runtime rounds in its own way, so a file that only just passes here may miss there."""
    first, trials = next(options, None), search.trials
    with suppress(UncheckedError):
        for cures in chain([first], options) if first is not None else ():
            theirs = trials.bench.deployed(trials.splicing.model(cures), samples)
            if theirs.is_met:
                return cures
            if theirs.loss > NEAR * trials.measure(cures, samples).loss:
                break
    return first
