"""A decoder's inputs: what each is for, and its value in a call."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from onnxstep.errors import InputError
from onnxstep.inputs.matching import listed
from onnxstep.inputs.roles import Purpose, Role, has_word, purpose_of
from onnxstep.inputs.shapes import fixed_size
from onnxstep.model.graph import Model
from onnxstep.programs.config import Config
from onnxstep.tensors import dtypes
from onnxstep.tensors.values import Tensor

_GENAI_ROLES = {
    "input_ids": Role.IDS,
    "attention_mask": Role.MASK,
    "position_ids": Role.POSITIONS,
    "past_sequence_length": Role.PAST_LENGTH,
    "total_sequence_length": Role.TOTAL_LENGTH,
}
_WORKED_OUT = (
    *(Role.IDS, Role.MASK, Role.BIAS_MASK, Role.POSITIONS, Role.SEGMENTS),
    *(Role.PAST_LENGTH, Role.TOTAL_LENGTH, Role.LAST_POSITION),
)
_BRANCH = "use_cache|use_past"
SOURCE = "encoder|cross"  # in the names of what comes from an encoder


class Text(NamedTuple):
    """What a call is to read."""

    ids: Tensor  # batch × new tokens
    mask: Tensor  # batch × all positions, of which the new tokens are the last

    @property
    def past(self) -> int:
        return int(self.mask.shape[1] - self.ids.shape[1])


class Decoder:
    def __init__(self, model: Model, config: Config, carried: Mapping[str, str]) -> None:
        self.model, self.graph = model, model.graph
        self.purposes = {name: purpose_of(model, name) for name in self.graph.required_inputs}
        roles = {name: each.role for name, each in self.purposes.items() if name not in carried}
        named = ((config.names.get(key), role) for key, role in _GENAI_ROLES.items())
        roles |= {name: role for name, role in named if name in roles}
        self.ids = self._ids([name for name, role in roles.items() if role == Role.IDS])
        # A model that holds its encoder too says which inputs are the decoder's.
        self.has_source = has_word(self.ids, "decoder|target|tgt")
        self.roles = {name: role for name, role in roles.items() if self._is_worked_out(name, role)}
        self.rest = [name for name in self.purposes if name not in self.roles]
        declared = self.purposes[self.ids].tensor.shape
        self.length = fixed_size(declared[-1]) if declared else None  # of the ids, if it is fixed
        ops = {node.op for graph in self.graph.walk() for node in graph.steps}
        # That operator counts each row's tokens, and takes them to be the first.
        self.pads_right = "GroupQueryAttention" in ops or bool(self.length)
        kinds = set(self.roles.values())
        self.takes_padding = not kinds.isdisjoint((Role.MASK, Role.BIAS_MASK)) and (
            self.pads_right or any(map(self._is_for_each_row, self.named(Role.POSITIONS)))
        )

    def named(self, role: Role) -> list[str]:
        return [name for name, each in self.roles.items() if each == role]

    def logits(self, config: Config, state: Mapping[str, str]) -> str:
        """Return the output that scores the next token."""
        free = [name for name in self.graph.outputs if name not in state.values()]
        types = {name: self.graph.type_of(name).dtype for name in free}
        floats = [name for name, kind in types.items() if kind is None or dtypes.is_float(kind)]
        named = [n for n in floats if n == config.names.get("logits") or has_word(n, "logits?")]
        plain = [name for name in floats if not has_word(name, "present|hidden|attentions?")]
        if not (found := named or plain):
            raise InputError(
                f"--generate needs logits, and {self.model.name} has no such output among "
                f"{listed(self.graph.outputs)}. For an encoder, give it as --encoder."
            )
        return found[0]

    def feed(self, text: Text) -> dict[str, Tensor]:
        """Return the inputs that follow from the text."""
        if self.length and (spare := self.length - text.ids.shape[1]) > 0:
            text = Text(*(np.pad(each, [(0, 0), (0, spare)]) for each in text))
        return {
            name: _fitted(_value(self.purposes[name], role, text), self.purposes[name])
            for name, role in self.roles.items()
        }

    def _ids(self, names: list[str]) -> str:
        if not names:
            raise InputError(
                f"--generate needs an input for token ids, and {self.model.name} has none among "
                f"{listed(self.purposes)}. To call it many times, use --calls N with --carry."
            )
        return max(names, key=lambda name: has_word(name, "decoder|target|tgt"))

    def _is_worked_out(self, name: str, role: Role) -> bool:
        if name == self.ids or has_word(name, f"{_BRANCH}|logits_to_keep"):
            return True
        is_source = self.has_source and not has_word(name, "decoder|target|tgt|cache|past")
        return role in _WORKED_OUT[1:] and not is_source and not has_word(name, SOURCE)

    def _is_for_each_row(self, name: str) -> bool:
        return len(self.purposes[name].tensor.shape or (0, 0)) > 1


def _value(purpose: Purpose, role: Role, text: Text) -> Tensor:
    ids, mask = text
    rank = len(purpose.tensor.shape or ()) if purpose.tensor.shape is not None else 2
    if has_word(purpose.name, _BRANCH):
        return np.array(text.past > 0)
    match role:
        case Role.IDS:
            return ids
        case Role.MASK | Role.BIAS_MASK:
            return _mask(purpose, role, text, rank)
        case Role.POSITIONS if rank > 1:
            return np.asarray((mask.cumsum(axis=1) - 1).clip(0)[:, text.past :])
        case Role.POSITIONS:
            return np.arange(text.past, mask.shape[1])
        case Role.SEGMENTS:
            return np.zeros_like(ids)
        case Role.PAST_LENGTH:
            return np.array(text.past)
        case Role.TOTAL_LENGTH:
            return np.array(mask.shape[1])
        case Role.LAST_POSITION:
            return np.asarray(mask.sum(axis=1) - 1).reshape(-1, *[1] * (rank - 1))
    return np.array(0)  # logits_to_keep, which then keeps all


def _mask(purpose: Purpose, role: Role, text: Text, rank: int) -> Tensor:
    """A mask of more axes is the one that attention uses, and so is causal."""
    mask, width = text.mask, fixed_size((purpose.tensor.shape or (None,))[-1]) or 0
    if width > mask.shape[1]:  # as wide as a cache that is allocated in full
        mask = np.pad(mask, [(0, 0), (0, width - mask.shape[1])])
    is_float = dtypes.is_float(purpose.dtype)
    if rank > 2:
        causal = np.tri(text.ids.shape[1], mask.shape[1], text.past, mask.dtype)
        mask = mask.reshape(len(mask), *[1] * (rank - 2), -1) * causal
    if is_float and (role == Role.BIAS_MASK or rank > 3):
        return np.where(mask, 0, dtypes.limits(purpose.dtype)[0])
    return np.asarray(mask == 0) if role == Role.BIAS_MASK else mask


def _fitted(value: Tensor, purpose: Purpose) -> Tensor:
    """Give a value its input's type, and any leading axes that it declares."""
    declared = purpose.tensor.shape
    if declared is not None and len(declared) != value.ndim:
        leading = [fixed_size(size) or 1 for size in declared[: max(len(declared) - value.ndim, 0)]]
        value = np.broadcast_to(value, (*leading, *value.shape))
        if value.ndim > len(declared) and len(value) == 1:
            value = value[0, ...]
    return np.asarray(value, purpose.dtype)


def padded(text: Text, to_the_right: bool) -> Text:
    """Return a text that has no cache with all its padding at one end."""
    if text.past or text.mask.all():
        return text
    order = np.argsort((text.mask != 0) ^ to_the_right, axis=1, kind="stable")
    longest = int(np.count_nonzero(text.mask, axis=1).max())
    order = order[:, :longest] if to_the_right else order[:, -longest:]
    return Text(*(np.take_along_axis(each, order, axis=1) for each in text))
