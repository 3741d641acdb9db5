"""A comparison with a runtime: first its kernels, one by one, and then what it does as deployed."""

from dataclasses import replace
from time import monotonic

from onnxstep.comparison.blame import blaming, severity
from onnxstep.comparison.diagnosis import Diagnosis, diagnose, settle
from onnxstep.comparison.headline import announce
from onnxstep.comparison.observed import Observed
from onnxstep.comparison.pairing import Pairing
from onnxstep.comparison.results import Culprit, TensorResult
from onnxstep.comparison.runtimes.arithmetic import judge_arithmetic
from onnxstep.comparison.runtimes.narrowing import Fault, Narrower
from onnxstep.comparison.runtimes.observing import Optimised, Unoptimised, whole
from onnxstep.comparison.runtimes.phantoms import phantoms_of
from onnxstep.comparison.runtimes.placement import placement_notes, providers_for
from onnxstep.comparison.runtimes.remedies import try_remedies
from onnxstep.comparison.source import Context
from onnxstep.comparison.tolerance import Tolerance
from onnxstep.comparison.wording import subject
from onnxstep.errors import Error
from onnxstep.execution.failures import NodeError
from onnxstep.execution.unrolled import address_of
from onnxstep.experiments.regions import downstream
from onnxstep.experiments.scoring import Scorer
from onnxstep.model.graph import Node
from onnxstep.ops.binder import is_known
from onnxstep.runtimes.adapter import Adapter
from onnxstep.runtimes.runtime import DEFAULT_SECONDS, Outcome, Runtime
from onnxstep.runtimes.settings import Settings
from onnxstep.tensors.values import tensors_in
from onnxstep.wording import counted, listed

PATIENCE = 50  # times our own run, before a runtime is taken to hang
FAILURES_CURED = 4
FAULTS_NARROWED = 24
LOOKS = 3
HIDDEN_FAULTS = 4  # that are narrowed in one stretch of an opaque runtime
EXPOSED = "exposing it changes what the runtime computes"
FUSED = "the optimised run, which has gone wrong by then, doesn't show it"


class FaultFinder:
    def __init__(
        self, runtime: Runtime, context: Context, scorer: Scorer, tolerance: Tolerance
    ) -> None:
        self._runtime, self._context, self._ours = runtime, context, context.ours
        self._scorer, self._tolerance = scorer, tolerance
        self._budget = context.budget // 2  # the child holds a stretch's tensors, and its own
        self._sizes: dict[str, int] = {}
        self._failures: list[Culprit] = []
        self._notes: list[str] = []
        self._fused: set[str] = set()  # the operators that faulty nodes were run as

    def run(self) -> Diagnosis:
        runtime = self._runtime
        runtime.progress = self._context.progress
        runtime.child.start()
        self._run_ours()
        as_set = deployed = Optimised(runtime, self._ours, runtime.settings)
        as_set.plain.check_placement()
        if arithmetic := as_set.plain.arithmetic:  # whose noise would hide small faults
            deployed = Optimised(runtime, self._ours, runtime.settings.with_options(arithmetic.off))
        unoptimised, kernels = self._first_look(deployed)
        if not arithmetic and not deployed.plain.failure:
            outputs = Pairing(self._ours, deployed.observe({}, 0), self._scorer, self._tolerance)
            announce(outputs, self._context.progress, bool(kernels.culprits))
        level = runtime.settings.level and "none"
        kernels.culprits = [replace(each, level=level) for each in kernels.culprits]
        deployed = self._get_past_failures(deployed, kernels)
        result = kernels
        if not deployed.plain.failure and (
            deployed.survivors or not deployed.agrees(unoptimised.source.values, exactly=False)
        ):
            result = self._diagnose_deployed(deployed, kernels)
        result.culprits = sorted([*self._failures, *result.culprits], key=severity)
        result.notes += [*self._notes, *self._unseen(unoptimised.failures), *self._hints(result)]
        result.runtime = runtime
        settle(result, self._context.progress)
        try_remedies(
            result, lambda x: runtime.run(whole(self._ours), deployed.settings.with_options(x))
        )
        if deployed.plain.failure:  # the outputs of the first look are not what users get
            outcome = f"run as deployed, it {deployed.plain.failure}"
            result.pairing.source.missing_outputs = dict.fromkeys(self._ours.graph.outputs, outcome)
        if arithmetic:
            judge_arithmetic(result, as_set.plain, self._look_as_set)
        result.providers = providers_for(self._ours.graph, as_set.plain.placement or {})
        result.notes += placement_notes(
            result.providers, not runtime.settings.is_on_default_provider
        )
        runtime.rest()
        return result

    def _run_ours(self) -> None:
        """Run our side first, for the tensors' sizes and for how long a run should take."""
        ours, start = self._ours, monotonic()
        for done, node in enumerate(ours.graph.steps):
            self._context.progress("Running", done, len(ours.graph.steps))
            if not is_known(ours.model, node):
                break  # from here on we need the runtime's result
            for name in filter(None, node.outputs):
                self._sizes[name] = sum(each.nbytes for each in tensors_in(ours.value(name)))
        runtime = self._runtime
        runtime.seconds = runtime.seconds or max(DEFAULT_SECONDS, PATIENCE * (monotonic() - start))

    def _diagnose(self, source: Observed) -> Diagnosis:
        pairing = Pairing(self._ours, source, self._scorer, self._tolerance)
        found = diagnose(pairing, self._context)
        self._ours = pairing.ours  # with their draws, which the next look will most likely share
        return found

    def _first_look(self, deployed: Optimised) -> tuple[Unoptimised, Diagnosis]:
        """Expose every tensor, but for those where that itself makes the runtime go wrong."""
        weights, skipped = self._ours.graph.weights, dict[Node, None]()
        for _ in range(LOOKS):
            look = Unoptimised(self._runtime, self._ours, deployed.settings, skipped)
            look.observe(self._sizes, self._budget)
            look.source.values |= {n: x for n, x in deployed.plain.values.items() if n in weights}
            found = self._diagnose(look.source)
            phantoms = phantoms_of(found, deployed, self._runtime)
            if not phantoms:
                break
            skipped = skipped | dict.fromkeys(self._nodes(*phantoms))
        found.culprits = [each for each in found.culprits if each not in phantoms]
        for name in (name for each in phantoms for name in each.tensors):
            row = found.errors.tensors[name]
            found.errors.tensors[name] = TensorResult(name, "unchecked", row.node, reason=EXPOSED)
        if places := [address_of(node) for node in skipped]:
            self._notes.append(
                f"With every tensor exposed, it goes wrong at {listed(places)}. "
                "It doesn't as deployed, so that is no culprit."
            )
        return look, found

    def _look_as_set(self) -> Diagnosis:
        look = Unoptimised(self._runtime, self._ours, self._runtime.settings)
        look.observe(self._sizes, self._budget)
        return replace(self._diagnose(look.source), runtime=self._runtime)

    def _get_past_failures(self, deployed: Optimised, kernels: Diagnosis) -> Optimised:
        """Blame each failure, and go on without the optimisers that cause it, if any do."""
        runtime, pairing = self._runtime, kernels.pairing
        while deployed.plain.failure and len(self._failures) < FAILURES_CURED:
            runtime.stage = f"Finding where {runtime.settings.label} fails"
            settings = deployed.settings
            fault = Narrower(runtime, pairing, deployed.plain).narrow(pairing.graph.steps, settings)
            message = fault.message if fault else deployed.plain.message
            culprit = self._failure(fault, replace(deployed.plain, message=message))
            if culprit.failure == "refused" and not pairing.known and not culprit.optimizers:
                what = subject(culprit) if fault else "the model"
                raise Error(f"{settings.label} refuses {what}: {message}.")
            self._failures.append(culprit)
            if not culprit.optimizers:
                break
            without = replace(settings, disabled=(*settings.disabled, *culprit.optimizers))
            deployed = Optimised(runtime, self._ours, without)
        if deployed.settings.disabled:
            self._notes.append(
                f"The rest was compared without {listed(deployed.settings.disabled, '')}."
            )
        return deployed

    def _failure(self, fault: Fault | None, outcome: Outcome) -> Culprit:
        graph = self._ours.original.graph
        culprit = Culprit(
            nodes=tuple(node.name for node in graph.steps),
            tensors=graph.outputs,
            ops=tuple(node.op for node in graph.steps),
            reason=f"{self._runtime.settings.label} {outcome.failure}: {outcome.message}.",
            failure=outcome.failure,
        )
        if fault is None:
            return culprit
        culprit = _blaming(culprit, fault, self._runtime.adapter)
        return replace(culprit, tensors=fault.region.outputs)

    def _diagnose_deployed(self, deployed: Optimised, kernels: Diagnosis) -> Diagnosis:
        sizes = {name: self._sizes.get(name, 0) for name in deployed.survivors}
        found = self._diagnose(deployed.observe(sizes, self._budget))
        faults = self._faults(found, kernels, deployed)
        self._fused.update(*(each.fused for each in faults))
        # Look again with each fault's own ends exposed, so that its figures are its own.
        ends = {name for each in faults for name in (*each.region.reads, *each.region.outputs)}
        inside = {n for each in faults for node in each.region.nodes for n in node.outputs} - ends
        wanted = [n for n in self._sizes if (n in sizes or n in ends) and n not in inside]
        if faults and set(wanted) != set(sizes):
            closer = self._diagnose(
                deployed.observe({name: self._sizes[name] for name in wanted}, self._budget)
            )
            seen = {name for each in closer.culprits for name in each.tensors}
            if all(seen.intersection(each.region.outputs) for each in faults):
                found = closer
        found.culprits = [*kernels.culprits, *self._attributed(found, kernels, faults, deployed)]
        _merge(found, kernels)
        return found

    def _faults(self, found: Diagnosis, kernels: Diagnosis, deployed: Optimised) -> list[Fault]:
        self._runtime.stage = "Finding the optimiser"
        narrower = Narrower(self._runtime, found.pairing, None, self._nodes(*kernels.culprits))
        faults: list[Fault] = []
        for culprit in found.culprits[:FAULTS_NARROWED]:
            nodes = found.pairing.region(*culprit.tensors).nodes
            if any(set(each.region.nodes) & set(self._nodes(culprit)) for each in faults):
                continue
            for _ in range(HIDDEN_FAULTS if deployed.settings.is_opaque else 1):
                fault = narrower.narrow(nodes, deployed.settings, deployed.plain.kernels)
                if fault is None or fault in faults:
                    break
                faults.append(fault)
                narrower.set_aside(fault.region.nodes if deployed.settings.is_opaque else ())
        return faults

    def _attributed(
        self, found: Diagnosis, kernels: Diagnosis, faults: list[Fault], deployed: Optimised
    ) -> list[Culprit]:
        """Return the culprits that the kernels don't account for, one for each fault."""
        wrong_kernels = set(self._nodes(*kernels.culprits))
        culprits: dict[object, Culprit] = {}
        for culprit in found.culprits:
            nodes = set(found.pairing.region(*culprit.tensors).nodes)
            if own := [each for each in faults if nodes.intersection(each.region.nodes)]:
                for fault in (each for each in own if each not in culprits):
                    culprits[fault] = self._own_culprit(found, culprit, fault, deployed.settings)
            elif nodes.isdisjoint(wrong_kernels):
                culprits[culprit.tensors] = culprit
        return list(culprits.values())

    def _own_culprit(
        self, found: Diagnosis, culprit: Culprit, fault: Fault, settings: Settings
    ) -> Culprit:
        """Where a fault's ends can't be exposed, its figures come from running it alone."""
        adapter = self._runtime.adapter
        if set(culprit.tensors).isdisjoint(fault.region.outputs):
            source = Narrower(self._runtime, found.pairing, None).alone(fault.region, settings)
            alone = replace(self._diagnose(source), runtime=self._runtime)
            for own in alone.culprits[:1]:
                culprit = replace(_blaming(own, fault, adapter), total_db=None)
                found.borrowed[culprit] = alone, culprit
                found.take_rows(alone, culprit.tensors)
                return culprit
        return _blaming(culprit, fault, adapter)

    def _nodes(self, *culprits: Culprit) -> list[Node]:
        return [self._ours.graph.by_name[name] for each in culprits for name in each.nodes]

    def _unseen(self, failures: dict[Node, Outcome]) -> list[str]:
        blamed = self._nodes(*self._failures)
        others = [node for node in failures if node not in blamed]
        return [
            f"{self._runtime.settings.unoptimised.label} gave no result for "
            f"{counted(len(others), 'node')} when run alone, such as '{address_of(node)}' "
            f"({node.op}): {failures[node].message}."
            for node in others[:1]
        ]

    def _hints(self, result: Diagnosis) -> list[str]:
        culprits = [each for each in result.culprits if not each.failure]
        ops = self._fused.union(*(each.ops for each in culprits))
        types = {kind for each in culprits for name in each.tensors for kind in self._types(name)}
        return self._runtime.adapter.hints(ops, types)

    def _types(self, name: str) -> list[str]:
        try:
            return [each.dtype.name for each in tensors_in(self._ours.value(name))]
        except NodeError:
            return []


def _blaming(culprit: Culprit, fault: Fault, adapter: Adapter) -> Culprit:
    nodes, reason = fault.region.nodes, culprit.reason
    if fault.fused:
        reason += f" {adapter.name} runs this as {listed(sorted(fault.fused), '')}."
    if fault.level not in (None, "none"):
        cure = f"Disabling {listed(fault.optimizers, '')} cures it."
        cure = cure if fault.optimizers else "No optimiser that can be disabled cures it."
        reason += f" It first goes wrong at the level '{fault.level}'. {cure}"
    if fault.remedy:
        cause = adapter.remedies[fault.remedy]
        reason += f" Run alone, {fault.remedy} cures it. Without that, {cause}."
    culprit = replace(culprit, reason=reason, level=fault.level, optimizers=fault.optimizers)
    return blaming(replace(culprit, remedy=fault.remedy), nodes)


def _merge(deployed: Diagnosis, kernels: Diagnosis) -> None:
    """Fill in, from the unoptimised run, the tensors that the deployed one doesn't show."""
    graph, rows = deployed.pairing.graph, deployed.errors.tensors
    fused = [each for each in deployed.culprits if each not in kernels.culprits]
    nodes = {graph.by_name[name] for each in fused for name in each.nodes}
    astray = nodes | downstream(graph, [name for node in nodes for name in node.outputs])
    blamed = {name for each in deployed.culprits for name in each.tensors}
    for name, row in kernels.errors.tensors.items():
        if row.status == "created":
            deployed.take_rows(kernels, [name])
        elif rows[name].status == "created" and name not in blamed:
            rows[name] = replace(rows[name], status="inherited")
        elif rows[name].status == "unchecked" and name not in deployed.errors.undecided:
            is_astray = graph.producers.get(name) in astray and row.status != "unchecked"
            rows[name] = (
                TensorResult(name, "unchecked", row.node, reason=FUSED) if is_astray else row
            )
    deployed.errors.grades = kernels.errors.grades | deployed.errors.grades
    deployed.errors.adopted = list(dict.fromkeys(kernels.errors.adopted + deployed.errors.adopted))
    deployed.fallback = kernels
    if hidden := len(kernels.pairing.known - deployed.pairing.known):
        deployed.notes.append(
            f"Run as deployed, it hides {counted(hidden, 'tensor')}. Those were compared in a "
            "second run, node by node."
        )
