"""Faults that a runtime has only while its tensors are exposed, and so not as deployed."""

from onnxstep.comparison.diagnosis import CONTRADICTION_DB, Diagnosis
from onnxstep.comparison.observed import Observed
from onnxstep.comparison.results import Culprit
from onnxstep.comparison.runtimes.narrowing import Narrower
from onnxstep.comparison.runtimes.observing import Optimised
from onnxstep.execution.failures import NodeError
from onnxstep.experiments.scores import output_db
from onnxstep.experiments.spill import loaded
from onnxstep.runtimes.runtime import Runtime

SEEN_DB = 80  # an impact below this would show in the outputs


def phantoms_of(exposed: Diagnosis, deployed: Optimised, runtime: Runtime) -> list[Culprit]:
    pairing = exposed.pairing
    if not exposed.culprits or deployed.plain.failure or not deployed.settings.is_opaque:
        return []
    assert isinstance(pairing.source, Observed)
    try:
        ours = pairing.ours.outputs()
    except NodeError:
        return []
    pairs = ((n, ours[n], loaded(x)) for n, x in deployed.plain.values.items() if n in ours)
    outputs_db = min((output_db(a, b, pairing.mask.over(n, a)) for n, a, b in pairs), default=0)
    limit = min(outputs_db - CONTRADICTION_DB, SEEN_DB)
    is_true_view = deployed.agrees(pairing.source.values, exactly=False)
    narrower, settings = Narrower(runtime, pairing, None), pairing.source.settings

    def is_phantom(culprit: Culprit) -> bool:
        if culprit.impact_db is not None and culprit.impact_db < limit:
            return True
        if is_true_view or pairing.ours.scenario.precision:
            return False
        return narrower.is_right(pairing.region(*culprit.tensors), settings)

    return [each for each in exposed.culprits if each.nodes and is_phantom(each)]
