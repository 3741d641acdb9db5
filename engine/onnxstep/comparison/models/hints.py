"""What names and structure suggest about a second model's tensors, before any is compared."""

from onnxstep.comparison.alignment.catalogue import Candidate, Catalogue
from onnxstep.comparison.models.conversions import converting_casts
from onnxstep.comparison.models.layer_pairing import LayerPairing
from onnxstep.comparison.models.layers import Layers
from onnxstep.comparison.models.real_values import (
    RealValues,
    differ_in_quantisation,
    real_values,
    unquantised_name,
)
from onnxstep.comparison.models.second_run import SecondRun
from onnxstep.comparison.models.structure import Outline, propose, twins_among
from onnxstep.model.graph import Graph


def hints_for(
    ours: Graph,
    run: SecondRun,
    real: RealValues,
    ends: list[tuple[str, str]],
    outputs: dict[str, str],
) -> tuple[Catalogue, LayerPairing | None]:
    theirs = run.model.graph
    proposed: dict[str, str] = {}
    twins: set[str] = set()
    layers = None
    if differ_in_quantisation(ours, theirs):
        original = Layers(ours, real_values(ours, theirs))
        layers = LayerPairing(original, Layers(theirs, real), run.candidate)
    else:
        mine, other = map(Outline, (ours, theirs), converting_casts(ours, theirs))
        proposed = propose(mine, other, ends)
        twins = twins_among(mine, other, proposed)

    def candidates(names: dict[str, str]) -> dict[str, Candidate]:
        return {a: found for a, b in names.items() if (found := run.candidate(b))}

    placed = candidates({a: b for a, b in proposed.items() if a in ours.producers})
    named: dict[str, list[Candidate]] = {}
    for name in theirs.producers:
        meant = name if name in ours.producers else unquantised_name(name)
        if meant in ours.producers and (found := run.candidate(name)):
            named.setdefault(meant, []).append(found)
    catalogue = Catalogue(
        list(run.candidates.values()),
        fixed=candidates({a: b for a, b in outputs.items() if a in ours.producers}),
        named=named,
        placed=placed,
        twins=twins & placed.keys(),
        inputs=candidates({a: b for a, b in ends if a in ours.inputs}),
        followers=run.followers(),
    )
    return catalogue, layers
