"""A source whose tensors must first be aligned with ours."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

from onnxstep.comparison.alignment.align import align
from onnxstep.comparison.alignment.catalogue import Candidate, Catalogue, Match
from onnxstep.comparison.alignment.layouts import PLAIN
from onnxstep.comparison.alignment.mapping import Pairs
from onnxstep.comparison.alignment.mismatch_resolution import stand_in
from onnxstep.comparison.alignment.outputs import as_returned
from onnxstep.comparison.alignment.walk import LayerHints
from onnxstep.comparison.source import Context, Source
from onnxstep.execution.failures import NodeError
from onnxstep.tensors.values import Value, shape_text
from onnxstep.wording import listed


class AlignedSource(Source):
    def __init__(self, label: str, mapping: Pairs) -> None:
        self.label = label
        self.notes: list[str] = []
        self.missing_outputs: dict[str, str] = {}
        self.mapping = mapping
        self.pairs: dict[str, Match] = {}
        self.certain: set[str] = set()  # the pairs that rest on no guess
        self._withdrawn: dict[str, Match] = {}
        self.moves_channels = False  # in an input or an inner tensor

    def names(self) -> Collection[str]:
        return self.pairs.keys()

    def tensor(self, name: str) -> Value:
        return self.pairs[name].read()

    def their_name_of(self, name: str) -> str:
        return self.pairs[name].candidate.name if name in self.pairs else name

    def withdraw_pairs(self, names: Collection[str]) -> list[str]:
        self.pairs |= self._withdrawn
        guesses = [name for name in names if name in self.pairs and name not in self.certain]
        self._withdrawn = {name: self.pairs.pop(name) for name in guesses}
        return guesses

    def shows_anything(self, catalogue: Catalogue) -> bool:
        """Tell whether any result was paired on better grounds than chance."""
        return any(
            name in self.certain or catalogue.named.get(name) or match.candidate.is_telling
            for name, match in self.pairs.items()
            if name not in catalogue.inputs
        )

    def align(
        self,
        context: Context,
        catalogue: Catalogue,
        mapped: Mapping[str, Candidate | None],
        other_inputs: Mapping[str, Match],
        layers: LayerHints | None = None,
    ) -> None:
        """Find the pairs. `other_inputs` holds their inputs where those are not ours."""
        for name, candidate in mapped.items():
            catalogue.twins.discard(name)
            if candidate is None:
                catalogue.excluded.add(name)
            else:
                catalogue.fixed[name] = candidate
        inputs = {name: stand_in(x, context.inputs[name]) for name, x in other_inputs.items()}
        ours = context.ours
        scenario = replace(ours.scenario, inputs={**context.inputs, **inputs})
        aligned = align(ours.model, scenario, catalogue, context.progress, layers)
        self.pairs = {**other_inputs, **aligned}
        self.certain |= {*mapped, *other_inputs, *ours.graph.outputs} & self.pairs.keys()
        inner = (name for name in self.pairs if name not in ours.graph.outputs)
        if moved := [name for name in inner if self.pairs[name].layout.order]:
            self.moves_channels = True
            self.notes.append(
                f"In {self.label}, the channels are on another axis (NHWC against NCHW) in "
                f"{listed(moved)}. They were moved to compare."
            )

    def take_outputs(self, context: Context, returned: Mapping[str, Candidate]) -> None:
        """Pair the outputs with what they really return, whatever alignment has made of those."""
        for name, candidate in returned.items():
            ours = value_or_none(context, name)
            self.pairs[name] = match = as_returned(ours, candidate, self.moves_channels)
            self.certain.add(name)
            if match.layout != PLAIN and (match.layout.order or not candidate.is_flat):
                how = "its channels on another axis (NHWC against NCHW)"
                how = how if match.layout.order else "another batch axis"
                self.notes.append(
                    f"In {self.label}, the output '{name}' has {how}: it is "
                    f"{shape_text(candidate.shape)}, and was compared as {shape_text(ours.shape)}."
                )


def value_or_none(context: Context, name: str) -> Value:
    with suppress(NodeError):
        return context.ours.value(name)
    return None
