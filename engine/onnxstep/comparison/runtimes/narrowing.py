"""Finds the fewest nodes that show a runtime's fault, and the optimisers behind it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from onnxstep.comparison.observed import Observed
from onnxstep.comparison.operators import is_training
from onnxstep.comparison.pairing import Pairing
from onnxstep.comparison.rounding import Arbiter
from onnxstep.execution.failures import NodeError
from onnxstep.execution.unrolled import Caller, call_of
from onnxstep.experiments.regions import Region, in_order, region_of, with_insides
from onnxstep.experiments.spill import loaded
from onnxstep.experiments.subsets import fewest
from onnxstep.model.graph import Graph, Node
from onnxstep.ops.binder import takes_rng
from onnxstep.runtimes.child import UnavailableError
from onnxstep.runtimes.failures import is_same_failure
from onnxstep.runtimes.runtime import Outcome, Runtime
from onnxstep.runtimes.settings import Settings
from onnxstep.tensors.values import Value

REACHES = (0, 2, 6)  # how many edges around a region its cause is looked for


@dataclass(frozen=True)
class Fault:
    region: Region
    level: str | None = None
    optimizers: tuple[str, ...] = ()
    fused: frozenset[str] = frozenset()  # the operators that the runtime puts in the nodes' place
    remedy: str | None = None  # a runtime option that cures it
    message: str = ""  # of a failure, as these nodes alone give it


class Narrower:
    """Runs pieces of the model alone. It looks for the whole's `failure`, or for wrong numbers."""

    def __init__(
        self,
        runtime: Runtime,
        pairing: Pairing,
        failure: Outcome | None,
        blamed: Collection[Node] = (),
    ) -> None:
        self._runtime, self._pairing, self._failure = runtime, pairing, failure
        self._graph = pairing.graph
        self._names = {node.name for each in self._graph.walk() for node in each.nodes}
        self._blamed = set(blamed)  # wrong without any optimiser
        self._aside: set[Node] = set()  # already blamed, so left out of every piece
        self._foreign: set[str] = set()  # operators that pieces get, and the whole model doesn't

    def narrow(
        self, nodes: Sequence[Node], settings: Settings, deployed: frozenset[str] = frozenset()
    ) -> Fault | None:
        """Return None if the fault doesn't show once the nodes are cut out of the model.

        Part of one fusion may match another, which has faults of its own. So a piece counts only
        if it is fused into operators that the whole model is `deployed` with.
        """
        if self._pairing.ours.scenario.precision:  # our tensors don't have the model's types
            return None
        while found := self._narrowest(nodes, settings):
            fused = self._fused(found, settings) if deployed else frozenset()
            if fused <= deployed:
                return replace(self.explain(found, settings), fused=fused)
            if self._foreign >= fused - deployed:
                break
            self._foreign |= fused - deployed
        return None

    def set_aside(self, nodes: Collection[Node]) -> None:
        self._aside.update(nodes)

    def explain(self, nodes: Sequence[Node], settings: Settings) -> Fault:
        region = region_of(self._graph, nodes)
        message = self._run(region, settings).message if self._failure else ""
        remedies = (
            x for x in settings.adapter.remedies if self.is_right(region, settings.with_options(x))
        )
        remedy = next(remedies, None)
        if settings.level is None:
            return Fault(region, remedy=remedy, message=message)
        levels = settings.adapter.levels
        lower = levels[: levels.index(settings.level)]
        bad = (each for each in lower if self.is_bad(nodes, replace(settings, level=each)))
        level = next(bad, settings.level)
        cure = () if level == "none" else self._cure(region, settings)
        return Fault(region, level, cure, remedy=remedy, message=message)

    def alone(self, region: Region, settings: Settings) -> Observed:
        """Return what some nodes give on their own, with what they were given."""
        source, graph = Observed(self._pairing.source.label, settings), self._graph
        reads = (name for name in region.reads if name in graph.producers)
        source.values |= {name: self._pairing.given(name) for name in reads}
        source.values |= self._run(region, settings).values
        return source

    def is_bad(self, nodes: Sequence[Node], settings: Settings) -> bool:
        region = region_of(self._graph, nodes)
        outcome = self._run(region, settings)
        try:
            if self._failure or outcome.failure:
                return bool(self._failure and outcome.failure)
            return bool(outcome.values) and self._is_wrong(region, outcome)
        finally:
            outcome.discard()

    def _narrowest(self, nodes: Sequence[Node], settings: Settings) -> Sequence[Node]:
        def shows(some: Sequence[Node]) -> bool:
            if self._failure:  # other nodes may fail too, for reasons of their own
                outcome = self._run(region_of(self._graph, some), settings)
                outcome.discard()
                return self._fails_alike(self._failure, outcome, some)
            if not self.is_bad(some, settings):
                return False
            return not self._foreign or self._foreign.isdisjoint(self._fused(some, settings))

        around = [_around(self._graph, nodes, reach) for reach in REACHES]
        around = [tuple(x for x in each if x not in self._aside) for each in around]
        # Without their caller, a loop's iterations are bisected like any other nodes.
        inner = [tuple(x for x in each if not isinstance(x, Caller)) for each in around]
        windows = dict.fromkeys(filter(None, (*inner, *around)))
        # A window may get a foreign operator only at its edge, which pruning then removes.
        bad = (each for each in windows if self._foreign and self.is_bad(each, settings))
        window = next(chain(filter(shows, windows), bad), None)
        return fewest(window, shows) if window else ()

    def _fails_alike(self, whole: Outcome, piece: Outcome, nodes: Sequence[Node]) -> bool:
        """The whole names an inner node's callers and then the node, and a piece its address."""
        calls = {each for node in nodes if (call := call_of(node)) for each in call.outwards()}
        prefixes = {call.prefix(iterations) for call in calls for iterations in (True, False)}
        message = piece.message
        for prefix in sorted(prefixes, key=len, reverse=True):
            message = message.replace(prefix, "")
        callers = {call.caller.node.name for call in calls if call.caller}
        return is_same_failure(whole, replace(piece, message=message), self._names - callers)

    def _fused(self, nodes: Sequence[Node], settings: Settings) -> frozenset[str]:
        outcome = self._run(region_of(self._graph, nodes), settings, with_places=True)
        outcome.discard()
        return outcome.kernels - {node.op for node in nodes}

    def _run(
        self, region: Region, settings: Settings, verbose: bool = False, with_places: bool = False
    ) -> Outcome:
        try:
            piece = self._runtime.cut(self._pairing.ours.model, region, self._pairing.given)
        except NodeError:
            return Outcome()
        if not region.outputs:
            return Outcome()
        return self._runtime.run(piece, settings, verbose=verbose, with_places=with_places)

    def _is_wrong(self, region: Region, outcome: Outcome) -> bool:
        pairing = self._pairing
        region = replace(region, nodes=with_insides(self._graph, region.nodes))
        if any(
            node in pairing.unknown or (takes_rng(node) and self._draws(node))
            for node in region.nodes
        ):
            return False
        expected = self._expected(region)
        grade = pairing.grade(*(pairing.ours.value(n) for n in _results(self._graph, region)))
        arbiter = Arbiter(pairing, region, grade)
        for name, ours in expected.items():
            theirs = loaded(outcome.values[name])
            is_near = pairing.agrees(name, ours, theirs, grade)
            if not is_near and not arbiter.excuse(name, ours, theirs):
                return True
        return False

    def _draws(self, node: Node) -> bool:
        inputs = [self._pairing.ours.value(name) if name else None for name in node.inputs]
        return node.op != "Dropout" or is_training(node, inputs)

    def _expected(self, region: Region) -> dict[str, Value]:
        pairing = self._pairing
        if self._blamed.isdisjoint(region.nodes):
            try:
                return pairing.ours.run_nodes(region.nodes, pairing.given, region.outputs)
            except NodeError:
                return {}
        source = pairing.source
        assert isinstance(source, Observed)
        inner = (
            n for node in region.nodes for n in node.outputs if n and source.settings.is_opaque
        )
        exposed = replace(region, outputs=tuple(dict.fromkeys((*region.outputs, *inner))))
        unoptimised = self._run(exposed, source.settings.unoptimised)
        values = {n: loaded(x) for n, x in unoptimised.values.items() if n in region.outputs}
        unoptimised.discard()
        return values

    def is_right(self, region: Region, settings: Settings) -> bool:
        try:
            outcome = self._run(region, settings)
        except UnavailableError:  # this version or device has no such option
            return False
        try:
            return not outcome.failure and (
                bool(self._failure) or not self._is_wrong(region, outcome)
            )
        finally:
            outcome.discard()

    def _cure(self, region: Region, settings: Settings) -> tuple[str, ...]:
        def cures(names: Sequence[str]) -> bool:
            return self.is_right(region, replace(settings, disabled=(*settings.disabled, *names)))

        active, known = self._optimisers(region, settings)
        if single := next((name for name in active if cures([name])), None):
            return (single,)
        # With one gone another may fuse the same nodes, so start from all and put them back.
        every = list(dict.fromkeys([*active, *known]))
        return tuple(fewest(every, cures)) if cures(every) else ()

    def _optimisers(self, region: Region, settings: Settings) -> tuple[list[str], list[str]]:
        """Return those that changed the piece, likeliest first, and all that are known."""
        optimiser, log = settings.adapter.optimiser, self._runtime.child.log
        assert optimiser is not None
        outcome = self._run(region, settings, verbose=True)
        outcome.discard()
        active, known = optimiser.passes(log(), bool(outcome.failure))
        if outcome.failure:  # it never reached the rest
            self._run(region, replace(settings, disabled=tuple(active)), verbose=True).discard()
            known += optimiser.passes(log(), False)[1]
        return active, known


def _results(graph: Graph, region: Region) -> list[str]:
    touched = [*region.reads, *(name for node in region.nodes for name in node.outputs)]
    return [name for name in touched if name and name not in graph.weights]


def _around(graph: Graph, nodes: Sequence[Node], reach: int) -> tuple[Node, ...]:
    found = set(nodes)
    for _ in range(reach):
        before = [graph.producers.get(name) for node in found for name in node.reads]
        after = [graph.consumers.get(name, ()) for node in found for name in node.outputs]
        found.update(filter(None, before), *after)
    return in_order(graph, found)
