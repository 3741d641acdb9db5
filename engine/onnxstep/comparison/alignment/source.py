"""A source whose tensors must first be aligned with ours."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from onnxstep.comparison.alignment.align import align
from onnxstep.comparison.alignment.catalogue import Candidate, Catalogue, Match
from onnxstep.comparison.alignment.mapping import Pairs
from onnxstep.comparison.alignment.mismatch_resolution import stand_in
from onnxstep.comparison.source import Context, Source
from onnxstep.inputs.matching import listed
from onnxstep.tensors.values import Value


class AlignedSource(Source):
    def __init__(self, label: str, mapping: Pairs) -> None:
        self.label = label
        self.notes: list[str] = []
        self.mapping = mapping
        self.pairs: dict[str, Match] = {}

    def names(self) -> Collection[str]:
        return self.pairs.keys()

    def tensor(self, name: str) -> Value:
        return self.pairs[name].read()

    def shows_anything(self, catalogue: Catalogue) -> bool:
        """Tell whether any result was paired on better grounds than chance."""
        return any(
            name in catalogue.fixed or catalogue.named.get(name) or match.candidate.is_telling
            for name, match in self.pairs.items()
            if name not in catalogue.inputs
        )

    def align(
        self,
        context: Context,
        catalogue: Catalogue,
        mapped: Mapping[str, Candidate | None],
        other_inputs: Mapping[str, Match],
    ) -> None:
        """Find the pairs. `other_inputs` holds their inputs where those are not ours."""
        for name, candidate in mapped.items():
            catalogue.twins.discard(name)
            if candidate is None:
                catalogue.excluded.add(name)
            else:
                catalogue.fixed[name] = candidate
        inputs = {name: stand_in(x, context.inputs[name]) for name, x in other_inputs.items()}
        scenario = replace(context.ours.scenario, inputs={**context.inputs, **inputs})
        self.pairs = {**other_inputs, **align(context.model, scenario, catalogue, context.progress)}
        if moved := [name for name, match in self.pairs.items() if match.layout.order]:
            self.notes.append(
                f"In {self.label}, the channels are on another axis (NHWC against NCHW) in "
                f"{listed(moved)}. They were moved to compare."
            )
