"""What a decoder reads besides its own tokens: an encoder's results, and inputs that stay put."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from onnxstep.inputs.roles import Role, has_word, purpose_of
from onnxstep.model.graph import Model
from onnxstep.model.program import ENCODER
from onnxstep.ops.invoke import Invoke
from onnxstep.programs import calling
from onnxstep.programs.calling import Port
from onnxstep.programs.decoder import Decoder
from onnxstep.programs.state import Pairs
from onnxstep.tensors.values import Value


class SourceText:
    def __init__(
        self,
        encoder: Model | None,
        decoders: Mapping[str, Decoder],
        carried: Collection[str],
        pairs: Mapping[str, Pairs],
    ) -> None:
        self.encoder, self._decoders = encoder, list(decoders.values())
        # Whether the user's text or sound is for an encoder, and not the decoder's own prompt.
        self.is_apart = encoder is not None or self._decoders[0].has_source
        self.ports: dict[str, Port] = {}
        self._encoded: Pairs = {}  # the encoder's output for an input of a decoder
        self._shared: Pairs = {}  # the program's input for one
        if encoder:
            self.ports = {name: Port.of(encoder, name) for name in encoder.graph.required_inputs}
        for decoder in self._decoders:
            for name in decoder.rest:
                if name not in carried:
                    self._connect(decoder, name, pairs.get(ENCODER, {}))
        self._ids = next(iter(self._named(Role.IDS)), None)
        self._masks = self._named(Role.MASK) if self._ids else []
        self.ports |= {name: self.ports[name]._replace(is_optional=True) for name in self._masks}

    def batch(self, given: Mapping[str, Value]) -> int:
        shapes = (np.shape(given[name]) for name in self.ports if name in given)
        return next((shape[0] for shape in shapes if len(shape) > 1), 1)

    def encode(self, values: Sequence[Value]) -> Invoke:
        assert self.encoder is not None
        given = self._with_masks(calling.given_values(self.ports, values))
        feed = {name: given[name] for name in self.encoder.graph.required_inputs}
        return calling.invoke(ENCODER, self.encoder.graph, feed, tuple)

    def for_decoders(
        self, given: Mapping[str, Value], encoded: Sequence[Value]
    ) -> dict[str, Value]:
        given = self._with_masks(given)
        made = dict(zip(self.encoder.graph.outputs if self.encoder else (), encoded, strict=True))
        values = {name: given[own] for name, own in self._shared.items()}
        values |= {name: made[output] for name, output in self._encoded.items()}
        types = {n: each.graph.type_of(n) for each in self._decoders[::-1] for n in each.rest}
        return {name: calling.as_declared(value, types[name]) for name, value in values.items()}

    def _connect(self, decoder: Decoder, name: str, caches: Pairs) -> None:
        outputs = self.encoder.graph.outputs if self.encoder else ()
        is_mask = decoder.purposes[name].role == Role.MASK
        if name in caches or name in outputs:
            self._encoded[name] = caches.get(name, name)
        elif outputs and not is_mask and has_word(name, "encoder|memory|audio|xa|hidden"):
            self._encoded[name] = next((x for x in outputs if has_word(x, "hidden")), outputs[0])
        elif is_mask and outputs and (masks := self._named(Role.MASK)):
            self._shared[name] = masks[0]
        else:
            self._shared[name] = name
            self.ports.setdefault(name, Port.of(decoder.model, name))

    def _named(self, role: Role) -> list[str]:
        ports = self.ports.items()
        return [n for n, port in ports if port.part and purpose_of(port.part, n).role == role]

    def _with_masks(self, given: Mapping[str, Value]) -> dict[str, Value]:
        ones = {
            name: np.ones(np.shape(given[self._ids or ""]), self.ports[name].type.dtype or np.int64)
            for name in self._masks
        }
        return {**ones, **given}
