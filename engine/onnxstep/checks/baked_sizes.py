"""Finds the node, and the constant, in which tracing baked a size that is declared open.

A node often fails only because an earlier one has lost the size, so two runs are read side by side.
"""

import math
from collections.abc import Collection, Iterator
from itertools import accumulate
from operator import mul
from typing import Literal, NamedTuple

from onnxstep.checks.scopes import origin_of, site, subject
from onnxstep.checks.traces import Shapes, Trace
from onnxstep.execution.address import Address, Call
from onnxstep.experiments.regions import upstream
from onnxstep.model.graph import Node, Weight
from onnxstep.tensors.values import Shape, shape_text

MOST_FOLLOWED = 200  # values behind one operand
MOST_NUMBERS = 8  # in a constant that holds sizes

_CUTTING = ("Slice", "Resize", "Upsample", "Gather", "CenterCropPad")
_POOLING = ("AveragePool", "MaxPool", "LpPool")
_ONLY_FIRST = ("Unsqueeze", "Squeeze")  # whose other inputs are axes
_PICKING = ("Gather", "Slice")  # as from a shape
_LAYERS = ("Gemm", "MatMul", "Conv")

# mixes: rows are cut apart. folds: the size goes into the next axis. pins: it is dropped.
# pools: a window that was the whole is now a part. squeezes: an axis goes because it is 1 long.
Kind = Literal["mixes", "folds", "pins", "pools", "squeezes", "fails"]
_Loss = tuple[Kind, int]


class Baked(NamedTuple):
    kind: Kind
    step: Shapes  # in the second run
    constant: Weight | None = None
    size: int = 0  # that it holds the axis to

    @property
    def node(self) -> str:
        return site(*self.step.address)

    def __str__(self) -> str:
        """Return a clause, such as "node 'r' (Reshape) has a size baked into …"."""
        node, constant = self.step.address.node, self.constant
        start = f"node {subject(*self.step.address)}"
        if self.kind == "squeezes":
            return f"{start} drops an axis only where that is 1 long"
        if constant is None:
            window = list(node.attributes.get("kernel_shape", ()))
            return f"{start} has a size baked into its kernel_shape = {window}"
        baked = f"{start} has a size baked into the constant '{constant.name}'"
        if (numbers := _numbers(constant)) is not None:
            return f"{baked} = {numbers if constant.shape else numbers[0]}"
        if node.op in _LAYERS:
            baked = f"{start} fits only one size, with its weight '{constant.name}'"
        return f"{baked}, which is {shape_text(constant.shape)}"

    @property
    def effect(self) -> str:
        before, after = (shape_text(each[0] or ()) for each in self.step[1:])
        return f"it turns {before} into {after}"


def losses(first: Trace, second: Trace) -> Iterator[Baked]:
    """Yield the nodes at which a size that differs between two runs is lost, in their order."""
    for name, b in second.steps.items():
        a, node = first.steps.get(name), b.address.node
        shapes = [x for step in (a, b) if step for x in (*step.inputs[:1], *step.outputs[:1])]
        known = [each for each in shapes if each is not None]
        if node.op == "Squeeze" and not a and b.address.call.depth and not first.failure:
            yield Baked("squeezes", b)  # PyTorch puts it in a branch, which only this run takes
        elif len(known) < 4 or len(known[0]) != len(known[2]) or known[0] == known[2]:
            continue
        elif node.op == "Squeeze" and len(known[1]) != len(known[3]):
            yield Baked("squeezes", b)
        elif node.op in _POOLING and _pools_a_part(node, *known):
            yield Baked("pools", b)
        elif node.op == "Reshape" or node.op in _CUTTING:
            loss = (_by_reshape if node.op == "Reshape" else _by_cutting)(*known)
            if loss and (constant := _constant_for(b, {loss[1]}, skip=1)):
                yield Baked(loss[0], b, constant, loss[1])


def cause_of_failure(failing: Trace, other: Trace) -> Baked:
    """`other` is the same model at another size, where it may fail too."""
    step = failing.failed
    assert step is not None
    moved, still = set[int](), set[int]()  # the sizes of its inputs in the other run
    twin = other.steps.get(site(*step.address)) or other.failed
    if twin and twin.address.node is step.address.node:
        for a, b in zip(twin.inputs, step.inputs, strict=True):
            moved.update(old for old, new in zip(a or (), b or (), strict=False) if old != new)
            still.update(a if a and a == b else ())
    for loss in losses(other, failing):
        is_pinned = loss.size in still and (loss.size > 1 or loss.size in moved)
        is_behind = leads_to(loss, _outermost(step.address).node.outputs)
        if is_behind and (loss.kind != "pins" or is_pinned):
            return loss
    return Baked("fails", step, _constant_for(step, () if other.failure else moved))


def leads_to(loss: Baked, names: Collection[str]) -> bool:
    """Say whether some values of the main graph may depend on a loss."""
    call, node = _outermost(loss.step.address)
    return node in upstream(call.graph, names)


def _outermost(address: Address) -> Address:
    while caller := address.call.caller:
        address = caller
    return address


def _by_reshape(old: Shape, old_made: Shape, new: Shape, new_made: Shape) -> _Loss | None:
    """Each axis ends at a count of rows. One that stays put inside the moving axis is baked in."""
    if len(old_made) != len(new_made) or 0 in (*old, *new):
        return None
    axis = next(i for i, (a, b) in enumerate(zip(old, new, strict=True)) if a != b)
    start = math.prod(old[:axis])
    ends = zip(accumulate(old_made, mul), accumulate(new_made, mul), strict=True)
    for place, (a, b) in enumerate(ends):
        if a != b:  # the first axis that moves
            is_first = start == 1 == math.prod(old_made[:place])
            return ("folds", 1) if place and is_first and old_made[place] > old[axis] else None
        if start % a and any(start * each[axis] % a for each in (old, new)):
            return "mixes", old_made[place]
    return None


def _by_cutting(old: Shape, old_made: Shape, new: Shape, new_made: Shape) -> _Loss | None:
    for axis, (a, b) in enumerate(zip(old, new, strict=True)):
        if a != b and len(old_made) == len(old) and old_made[axis] == new_made[axis]:
            return "pins", old_made[axis]
    return ("pins", 1) if old_made == new_made and len(old_made) < len(old) else None


def _pools_a_part(node: Node, old: Shape, old_made: Shape, new: Shape, new_made: Shape) -> bool:
    is_global = node.attributes.get("kernel_shape") == old[2:] and math.prod(old_made[2:]) == 1
    return is_global and math.prod(new[2:]) > math.prod(old[2:]) and old_made == new_made


def _constant_for(step: Shapes, sizes: Collection[int], skip: int = 0) -> Weight | None:
    """Return the constant behind a node's operands that is likeliest to hold one of some sizes."""
    call, node = step.address
    behind = [_constants_behind(call, name) for name in node.inputs]
    data = {
        size
        for found, x in zip(behind, step.inputs, strict=True)
        if found is None
        for size in x or ()
    }

    def rank(weight: Weight) -> tuple[bool, bool]:
        numbers = _numbers(weight)
        held = set(weight.shape if numbers is None else numbers)
        return held.isdisjoint(sizes), held <= {*data, -1, 0, 1}

    constants = [weight for found in behind[skip:] for weight in found or ()]
    return min(constants, key=rank, default=None)


def _constants_behind(call: Call, name: str) -> list[Weight] | None:
    """Return None for a value that depends on more of the inputs than their shapes."""
    found, queue = [], [origin_of(call, name)] if name else []
    for origin in queue:
        if weight := origin.weight:
            found.append(weight)
        elif (node := origin.node) is None or len(queue) > MOST_FOLLOWED:
            return None
        elif node.op not in ("Shape", "Size"):
            origins = [origin_of(origin.call, each) for each in node.reads]
            is_shape = origins and origins[0].node and origins[0].node.op == "Shape"
            if node.op in _ONLY_FIRST or (node.op in _PICKING and is_shape):
                origins = origins[:1]
            queue += [each for each in origins if each not in queue]
    return found


def _numbers(weight: Weight) -> list[int] | None:
    is_sizes = weight.dtype.kind in "iu" and len(weight.shape) < 2
    return weight.load().ravel().tolist() if is_sizes and 0 < weight.size <= MOST_NUMBERS else None
