"""Leaves padding out, by an input that is zero where the padding is.

An axis can have the mask's length by chance. So the model is run again with other contents in the
padding, and the mask lands only on the axes along which that changes the padded places most.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property

import numpy as np

from onnxstep.errors import Error, suggestion
from onnxstep.execution.failures import NodeError
from onnxstep.experiments.regions import downstream, in_order
from onnxstep.experiments.sides import Side
from onnxstep.inputs.roles import Role, has_word, purpose_of
from onnxstep.model.graph import Graph, Node
from onnxstep.tensors import dtypes
from onnxstep.tensors.values import Shape, Tensor, Value, describe

NO_MASK = "none"
MASKED = -5e3  # models put -1e4, the lowest float or -Inf where they mean "never"
LEAK = 0.25  # of the padded places' mean change, which the real ones may get
FEWEST = 8  # elements for each place; with fewer, a small change may be chance

_Landings = dict[str, tuple[Shape, Tensor]]  # each tensor's shape, and its real places


class Mask:
    """With no name, it is the model's attention mask, if there is one that hides anything."""

    def __init__(self, side: Side, name: str | None = None) -> None:
        self._side = side
        self.is_chosen = name is not None
        if name is None:
            self.name = _attention_mask(side)
        else:
            check_mask_name(side.graph, name)
            self.name = name if name in side.graph.inputs else None
        self._real = None if self.name is None else _real_places(side, self.name)

    def over(self, name: str, value: Value) -> Tensor | None:
        """Return where the elements of a tensor count, or None if they all do."""
        shape, real = self._landings.get(name, (None, None))
        return real if isinstance(value, np.ndarray) and value.shape == shape else None

    def over_each(self, values: Mapping[str, Value]) -> dict[str, Tensor | None]:
        return {name: self.over(name, value) for name, value in values.items()}

    def confine(self, places: _Landings) -> None:
        """Count just these places, which the other side knows to be all that it has."""
        self._landings, self.is_chosen = places, True

    def allow_for_bias(self, name: str, ours: Value, theirs: Value) -> None:
        """Attention hides padding behind −Inf, the lowest float or −10,000, and any will do."""
        if self._real is None or name in self._side.graph.outputs or not _is_numeric(theirs):
            return
        if not _is_numeric(ours) or ours.shape != theirs.shape or not dtypes.is_float(ours.dtype):
            return
        if (hidden := dtypes.widen(ours) < MASKED).any():
            hidden &= dtypes.widen(theirs) < MASKED
            if any(not hidden.any(where=real) for real in _placements(self._real, ours.shape)):
                real = self.over(name, ours)
                self._landings[name] = ours.shape, ~hidden if real is None else real & ~hidden

    @cached_property
    def _landings(self) -> _Landings:
        if self._real is None or self._real.all():
            return {}
        side, masks = self._side, _with_tails(self._real, self._side.scenario.inputs)
        found: _Landings = {}
        inputs = repadded_inputs(side.scenario.inputs, masks, self.name)

        def land(name: str, other: Value, before: list[tuple[Shape, Tensor]]) -> Value:
            ours = side.value(name)
            if not _is_numeric(ours) or not _is_numeric(other) or ours.shape != other.shape:
                return other
            change = _change(ours, other)
            if change.any():
                real = _landing(change, masks)
            else:  # if the model has zeroed the padding, it needs new contents from here on
                alike = (real for shape, real in before if shape == ours.shape)
                real = next((real for real in alike if not ours.any(where=~real)), None)
                other = other if real is None else _repadded(other, real)
            found.update({} if real is None else {name: (ours.shape, real)})
            return other

        def run_node(node: Node, values: Mapping[str, Value]) -> dict[str, Value]:
            made, before = side.run_node(node, values), [found[n] for n in values if n in found]
            return {name: land(name, x, before) for name, x in made.items()} if before else made

        for name, value in inputs.items():
            land(name, value, [])
        with suppress(NodeError):  # beyond a node that fails, every place counts
            nodes = in_order(side.graph, downstream(side.graph, inputs))
            side.run_nodes(nodes, lambda name: inputs.get(name, side.value(name)), (), run_node)
        return found


def check_mask_name(graph: Graph, name: str) -> None:
    inputs = graph.inputs
    if name not in inputs and name != NO_MASK:
        hint = suggestion(name, inputs) or f" Its inputs are {', '.join(inputs) or 'none'}."
        raise Error(f"The mask '{name}' is not an input of the model.{hint}")


def _attention_mask(side: Side) -> str | None:
    """A picture's mask says what to fill in, not what to ignore, so it must be one of tokens."""
    for name, value in side.scenario.inputs.items():
        if _is_numeric(value) and set(np.unique(value != 0)) == {False, True}:
            is_of_tokens = value.ndim == 2 or has_word(name, "attention|attn")
            if is_of_tokens and purpose_of(side.original, name).role == Role.MASK:
                return name if np.isin(value, (0, 1)).all() else None
    return None


def _is_numeric(value: Value) -> bool:
    return isinstance(value, np.ndarray) and not value.dtype.hasobject and value.ndim > 0


def _real_places(side: Side, name: str) -> Tensor:
    value = side.value(name)
    if not _is_numeric(value):
        raise Error(f"The mask '{name}' must be a tensor of numbers, but is {describe(value)}.")
    real: Tensor = value != 0
    if not real.any():
        raise Error(f"The mask '{name}' is all zeros, which would leave nothing to compare.")
    # An axis of one that follows the batch, as in batch×1×length, is only there to broadcast.
    return real.reshape(len(real), *[size for size in real.shape[1:] if size != 1])


def _with_tails(real: Tensor, inputs: Mapping[str, Value]) -> list[Tensor]:
    """A decoder's mask covers its cache too, and the new tokens are the end of it."""
    shapes = {x.shape for x in inputs.values() if _is_numeric(x) and dtypes.is_integer(x.dtype)}
    lengths = [each[1] for each in sorted(shapes) if len(each) == real.ndim == 2]
    tails = [real[:, -length:] for length in lengths if 0 < length < real.shape[1]]
    return [real, *(tail for tail in tails if tail.any() and not tail.all())]


def _placements(mask: Tensor, shape: Shape) -> Iterator[Tensor]:
    """Yield every way to lay a mask over a shape, the likeliest first."""
    (batch, *rest), rank = mask.shape, len(shape)
    starts = [i for i in range(rank) if rest and list(shape[i : i + len(rest)]) == rest]
    for start in starts if rest else [rank] * (shape[0] == batch):
        after = [*rest, *[1] * (rank - start - len(rest))]
        if start and shape[0] % batch == 0:  # heads may be folded into the batch
            rows = mask if batch == 1 else np.repeat(mask, shape[0] // batch, 0)
            yield rows.reshape(len(rows), *[1] * (start - 1), *after)
        elif not start and batch == 1:
            yield mask.reshape(after)
        if not start and len(rest) == 1 and batch > 1 and shape[1:2] == (batch,):
            yield mask.T.reshape(*shape[:2], *[1] * (rank - 2))
    if rest and shape[0] == math.prod(mask.shape):  # tokens as the rows of a matrix
        yield mask.reshape(-1, *[1] * (rank - 1))


def _repadded(value: Tensor, real: Tensor) -> Tensor:
    """Fill the padding with values from real places, which the model is sure to accept."""
    real = np.broadcast_to(real, value.shape)
    other = value.copy()
    if real.any():
        other[~real] = np.random.default_rng(0).choice(value[real], np.count_nonzero(~real))
    other.setflags(write=False)
    return other


def repadded_inputs(
    inputs: Mapping[str, Value], masks: list[Tensor], mask_name: str | None
) -> dict[str, Value]:
    found = {}
    for name, value in inputs.items():
        if name != mask_name and _is_numeric(value):
            places = (real for mask in masks for real in _placements(mask, value.shape))
            if (real := next(places, None)) is not None:
                found[name] = _repadded(value, real)
    return found


def _change(ours: Tensor, other: Tensor) -> Tensor:
    if not dtypes.is_float(ours.dtype):
        return np.asarray(ours != other)
    with np.errstate(all="ignore"):
        change: Tensor = np.abs(dtypes.widen(ours) - dtypes.widen(other))
    change[~np.isfinite(change)] = 0
    return change


def ways_to_lay(masks: list[Tensor], shape: Shape) -> list[Tensor]:
    single = [real for mask in masks for real in _placements(mask, shape)]
    both = [a & b for i, a in enumerate(single) for b in single[:i]]  # queries and keys
    return [*single, *both]


def _landing(change: Tensor, masks: list[Tensor]) -> Tensor | None:
    ways = enumerate(ways_to_lay(masks, change.shape))
    leaks = [(_leak(change, real), place, real) for place, real in ways]
    leak, _, real = min(leaks, key=lambda each: each[:2], default=(1.0, 0, None))
    return real if leak <= LEAK else None


def _leak(change: Tensor, real: Tensor) -> float:
    spread = tuple(axis for axis, size in enumerate(real.shape) if size == 1)
    sums = change.sum(spread, np.float64, keepdims=True)
    padded = sums[~real].mean() if real.any() and not real.all() else 0
    leak = float(sums[real].mean() / padded) if padded else math.inf
    return math.inf if leak and change.size < FEWEST * real.size else leak
