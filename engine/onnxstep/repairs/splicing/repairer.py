"""The whole repair: pair the models, search on some samples, confirm on the rest, and write."""

import math
import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

from onnxstep.comparison.alignment.mapping import NameMap
from onnxstep.errors import Error
from onnxstep.execution.run import memory_budget
from onnxstep.execution.scenario import Scenario
from onnxstep.experiments.metrics.goal import Goal, Measured
from onnxstep.experiments.spill import Scratch
from onnxstep.model.graph import Model
from onnxstep.programs.building import save_parts
from onnxstep.progress import Progress
from onnxstep.repairs.checking import UncheckedError, file_size
from onnxstep.repairs.samples import Sample, samples_for, within_budget
from onnxstep.repairs.splicing.confirming import confirmed, deployable, holds
from onnxstep.repairs.splicing.cures import WHOLE
from onnxstep.repairs.splicing.curves import curve_through, point_of
from onnxstep.repairs.splicing.estimates import Estimates
from onnxstep.repairs.splicing.pairs import ModelPair, Splicing
from onnxstep.repairs.splicing.planning import Planner
from onnxstep.repairs.splicing.results import Point, Repair
from onnxstep.repairs.splicing.search import Search
from onnxstep.repairs.splicing.splicer import Cures
from onnxstep.repairs.splicing.trials import Bench, Trials
from onnxstep.tensors.constants import add_budget
from onnxstep.wording import listed, size_text

HELD_OUT_EVERY = 3
RANKED = 3  # samples on which each region is measured
POINTS_BEYOND = 3
# Of the memory budget. The last is that of which the weights' derived forms take their part.
SAMPLES_SHARE, WORK_SHARE, WEIGHTS_SHARE = 0.3, 0.3, 0.7


class Repairer:
    """Call `search`, and then `write` any of the points on its curve."""

    def __init__(
        self,
        model: Model,
        copy: Model,
        scenarios: Sequence[Scenario],
        names: Sequence[str],
        goal: Goal,
        progress: Progress,
        *,
        mask: str | None = None,
        mapping: NameMap = None,
        max_size: int | None = None,
        memory: str | int | None = None,
    ) -> None:
        self._pair = pair = ModelPair(model, copy, scenarios[0], mapping)
        self.model, self.copy, self.progress = model, pair.copy, progress
        self._max_size, self._budget = max_size, int(WORK_SHARE * memory_budget(memory))
        self._most = math.inf if max_size is None else max_size
        add_budget(self, int(WEIGHTS_SHARE * memory_budget(memory)))
        room = int(SAMPLES_SHARE * memory_budget(memory))
        self._samples = samples_for(pair.ours, scenarios, names, mask, goal, room, progress)
        self._names = dict(zip(self._samples, names, strict=False))
        last = len(self._samples) - 1
        self._held = self._samples[last:0:-HELD_OUT_EVERY][::-1]
        self._seen = [each for each in self._samples if each not in self._held]
        self._bench = Bench(pair, goal, self._report)
        self.notes: list[str] = []
        self.curve: list[Point] = []  # from the copy as it is, through ever better ones
        self._cures: dict[Point, Cures] = {}
        pair.align(self._seen, self._budget, self._report)
        if missing := [x for x in self._samples[0].scorer.needed if x not in pair.outputs]:
            raise Error(
                f"{copy.name} returns nothing like {listed(missing)}, so it can't be judged. "
                "If only the other outputs matter, name those as the focus."
            )
        self._before = self._bench.measure(pair.theirs, self._samples)
        self._search = self._search_on(self._seen)

    def search(self, goes_beyond: bool = False) -> Point:
        """Return the cheapest point that reaches the target, or else the nearest."""
        cures = self._search.cheapest({}, self._most)
        cures = cures if cures is None else self._confirmed(cures)
        chosen, search = self._nearest() if cures is None else cures, self._search
        for later in islice(search.strides(chosen, math.inf, 0.5), POINTS_BEYOND * goes_beyond):
            search.passes(later)
        size = file_size(self.copy) or search.trials.size({})
        self._cures = {Point(size, self._before, []): {}}
        for each in curve_through(search, chosen, goes_beyond):
            self._cures[point_of(search, each, self._samples)] = each
        self.curve = list(self._cures)
        return next(point for point, each in self._cures.items() if each == chosen)

    def write(self, point: Point, path: str | os.PathLike[str] | None) -> Repair:
        """Every figure is from the file, read back. With no path, that is a temporary one."""
        with closing(Scratch()) as scratch, self.model.ledger.open(), self.copy.ledger.open():
            self._report("Writing the repaired model", 0, None)
            target = scratch.path(".onnx") if path is None else Path(path)
            model = self._search.trials.splicing.model(self._cures[point])
            written = within_budget(save_parts(model, target), self._samples)
            notes, self._bench.stage = [*self.notes], "Running the file"
            scores = {each: self._bench.score(written, each) for each in self._samples}
            deployed, why = self._deployed(written, self._samples)
            size = file_size(written) or 0
        goal = self._bench.goal
        after = replace(point, file_bytes=size, metric=goal.measured(list(scores.values())))
        held = goal.measured([scores[each] for each in self._held]) if self._held else None
        is_met = after.metric.is_met and holds(held)
        is_refused = bool(why) and self._deployed(self._pair.theirs, self._samples[:1])[0]
        if is_refused:
            notes.insert(0, f"onnxruntime runs the copy, but not this file: {why}")
        elif why:
            notes.append(f"Not checked in onnxruntime: {why}")
        if unreached := self._pair.unreached:
            notes.append(
                f"No sample enters every graph of {listed(unreached)}, so those are unchecked."
            )
        if deployed and is_met and not deployed.is_met:
            notes.append(
                "onnxruntime misses the target with this file. To see why, compare the file "
                "against onnxruntime."
            )
        return Repair(
            reached=is_met and size <= self._most and not is_refused,
            is_refused=bool(is_refused),
            saved=None if path is None else Path(path),
            copy=self.copy.name,
            before=self.curve[0],
            after=after,
            curve=[after if each is point else each for each in self.curve],
            held_out=held,
            held_names=[self._names[each] for each in self._held],
            deployed=deployed,
            notes=notes,
            max_size=self._max_size,
        )

    def _deployed(self, model: Model, samples: list[Sample]) -> tuple[Measured | None, str]:
        """Return onnxruntime's figure, or else why there is none."""
        try:
            return self._bench.deployed(model, samples), ""
        except UncheckedError as error:
            return None, str(error)

    def _report(self, stage: str, done: int, total: int | None) -> None:
        self.progress(stage, done, total)

    def _search_on(self, samples: list[Sample]) -> Search:
        """Measure each region on the samples that the copy does worst on."""
        ranks = dict(zip(self._samples, self._before.scores, strict=True))
        worst = sorted(samples, key=lambda each: (each not in self._held, ranks[each]))[:RANKED]
        self._pair.align(samples, self._budget, self._report)
        ranked = list(dict.fromkeys([*worst, *self._pair.aligned[1:]]))
        fed = frozenset(name for each in samples for name in each.scenario.inputs)
        for opens in (True, False):
            trials = Trials(Splicing(self._pair, fed, opens), self._bench)
            # The damage may be in a loop's own settings, or in the type of what it carries.
            whole = dict.fromkeys(trials.splicing.regions, WHOLE)
            if not trials.splicing.has_opened or trials.measure(whole, worst).is_met:
                break
        estimates = Estimates(trials.splicing, self._bench, ranked, self._budget)
        return Search(Planner(trials.splicing, estimates), trials, samples)

    def _confirmed(self, cures: Cures) -> Cures | None:
        search = self._search
        found = deployable(search, confirmed(search, cures, self._held, self._most), self._samples)
        if not self._held or holds(missed := search.trials.measure(cures, self._held)):
            return found
        start = f"At first the samples that were held out missed the target, with {missed.text}."
        if found is not None:
            self.notes.append(f"{start} More was then restored, in the order already planned.")
            return found
        self.notes.append(f"{start} They then joined the search, so give more to be sure of it.")
        self._search = search = self._search_on(self._samples)
        if (found := search.cheapest({}, self._most)) is None:
            return None
        options = confirmed(search, found, self._held, self._most)
        return deployable(search, options, self._samples)

    def _nearest(self) -> Cures:
        """Return the best that fits the size, and note the size that the target takes."""
        search, trials = self._search, self._search.trials

        def badness(cures: Cures) -> tuple[float, float]:
            return trials.measure(cures, search.samples).error, search.planner.cost(cures)

        fitting = [each for each in trials.tried.values() if trials.size(each) <= self._most]
        nearest = min(fitting, key=badness, default={})
        if self._max_size is not None and (enough := search.cheapest(nearest, math.inf)):
            self.notes.append(f"The target takes about {size_text(trials.size(enough))}.")
        return nearest
