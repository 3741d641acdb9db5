"""Works out which of the model's nodes each of onnxruntime's kernels stands for.

A profile names its kernels, but doesn't say what was fused into them. So each kernel is anchored
on one node, by name if possible, and then takes in the neighbours that have no kernel of their own
and that fit its operator's pattern.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from onnx import defs

from onnxstep.errors import Error
from onnxstep.model.folding import shape_arithmetic
from onnxstep.model.graph import Node
from onnxstep.profile.patterns import pattern_of
from onnxstep.profile.provenance import foreign_kernels, why_foreign
from onnxstep.profile.records import NodeProfile, Profile, RuntimeKernel, RuntimeProfile

LEAST_MATCHED = 0.3  # of the kernels; with fewer, the profile is of another model

_SERIAL_NUMBER = re.compile(r"_token_\d+")
_SEPARATOR = re.compile(r"[/_ ]")
_ADDED_FOR_LAYOUT = {"ReorderInput", "ReorderOutput", "MemcpyFromHost", "MemcpyToHost"}


def attach(profile: Profile, runtime: RuntimeProfile) -> RuntimeProfile:
    """Fill in each kernel's `rows`, or raise Error if the kernels are not of this model."""
    kernels = [kernel for kernel in runtime.kernels if kernel.op not in _ADDED_FOR_LAYOUT]
    matcher = _Matcher(profile.rows, kernels)
    for kernel in kernels:
        matcher.anchor_by_name(kernel, whole=True)
    for kernel in kernels:
        # An inserted Cast, say, is named after a node that it doesn't replace.
        matcher.anchor_by_name(kernel, whole=False, any_op=not defs.has(kernel.op))
    named = [kernel for kernel in kernels if kernel.rows]
    if runtime.file and len(named) < LEAST_MATCHED * len(kernels):
        raise Error(
            f"'{runtime.file}' is not a profile of {profile.model}: only {len(named):,} of its "
            f"{len(kernels):,} kernels are named after nodes that this run has."
        )
    runtime.notes.extend(_other_inputs(named))
    matcher.grow()
    for kernel in kernels:
        matcher.anchor_by_operator(kernel)
    matcher.grow()
    for kernel in kernels:
        matcher.anchor_by_name(kernel, whole=False)
    for kernel in kernels:
        kernel.rows.sort(key=lambda row: -row.own_seconds)
    if runtime.file:
        _check_provenance(profile, runtime, kernels)
    return runtime


def _check_provenance(
    profile: Profile, runtime: RuntimeProfile, kernels: Sequence[RuntimeKernel]
) -> None:
    if reason := why_foreign(profile.rows, kernels):
        raise Error(f"'{runtime.file}' is not a profile of {profile.model}: {reason}.")
    if foreign := foreign_kernels(kernels):
        runtime.notes.append(
            f"The model has no node for the kernel '{foreign[0].name}' ({foreign[0].op}), so "
            "the profile may be of another version of it."
        )


def _other_inputs(kernels: Sequence[RuntimeKernel]) -> Iterator[str]:
    pairs = [(each, each.rows[0]) for each in kernels if each.name == each.rows[0].node.name]
    shapes = [(kernel.shape, row.shape) for kernel, row in pairs if kernel.op == row.node.op]
    # Sizes and not shapes, since onnxruntime may have moved the channels.
    differing = [a for a, b in shapes if a and b and math.prod(a) != math.prod(b)]
    if len(differing) > len(shapes) / 10:
        yield "onnxruntime's tensors had other shapes than ours, so the times don't compare."


class _Claim(NamedTuple):
    turn: int  # of the kernel, in onnxruntime's order
    places: list[int]  # where in the kernel's pattern the node may be
    kernel: RuntimeKernel


class _Matcher:
    def __init__(self, rows: Sequence[NodeProfile], kernels: Sequence[RuntimeKernel]) -> None:
        self._turns = {kernel: turn for turn, kernel in enumerate(kernels)}
        self._named: dict[str, list[NodeProfile]] = defaultdict(list)
        self._by_op: dict[str, list[NodeProfile]] = defaultdict(list)
        self._rows = {(row.caller, row.node): row for row in rows}
        sizes = {node for graph in {row.graph for row in rows} for node in shape_arithmetic(graph)}
        self._data = dict.fromkeys(row for row in rows if row.node not in sizes)
        for row in rows:
            for name in _names(row):
                self._named[name].append(row)
        for row in self._data:
            self._by_op[row.node.op].append(row)
        self._claims: dict[NodeProfile, _Claim] = {}
        self._anchors: dict[NodeProfile, _Claim] = {}

    def anchor_by_name(self, kernel: RuntimeKernel, whole: bool, any_op: bool = True) -> None:
        """A fused kernel's name starts with that of a node, or a tensor, that it replaced."""
        name = _SERIAL_NUMBER.sub("", kernel.name).removeprefix("fused ")
        starts = [name[: match.start()] for match in _SEPARATOR.finditer(name)]
        for text in [kernel.name, name] if whole else reversed(starts):
            named = self._named.get(text, ())
            rows = [row for row in named if self._may_anchor(kernel, row, any_op)]
            if rows and not kernel.rows:
                self._anchor(kernel, min(rows, key=lambda r: (r.node.op != kernel.op, _depth(r))))

    def anchor_by_operator(self, kernel: RuntimeKernel) -> None:
        """Pair a kernel whose name tells nothing with the first free node that marks its kind."""
        marks = () if kernel.rows else pattern_of(kernel.op).marks
        for row in (row for op in marks for row in self._by_op.get(op, ())):
            if self._may_anchor(kernel, row) and (row.node.op != kernel.op or _alike(kernel, row)):
                self._anchor(kernel, row)
                return

    def grow(self) -> None:
        """Start again from the anchors, since a new one may have the better right to a node."""
        self._claims = dict(self._anchors)
        for kernel in self._turns:
            del kernel.rows[1:]
        for row in self._data:
            if row not in self._claims:
                self._join_producer(row)
        for row in reversed(self._data):
            if row not in self._claims:
                self._join_consumer(row)

    def _may_anchor(self, kernel: RuntimeKernel, row: NodeProfile, any_op: bool = True) -> bool:
        pattern, around = pattern_of(kernel.op), kernel.caller
        fits = row.node.op in (kernel.op, *pattern.ops) or (any_op and not pattern.ops)
        is_inside = not (around and around.rows) or row.address.startswith(around.rows[0].address)
        return fits and is_inside and row not in self._claims

    def _anchor(self, kernel: RuntimeKernel, row: NodeProfile) -> None:
        self._claim(row, kernel, pattern_of(kernel.op).places(row.node.op))
        self._anchors[row] = self._claims[row]

    def _claim(self, row: NodeProfile, kernel: RuntimeKernel, places: list[int]) -> None:
        self._claims[row] = _Claim(self._turns[kernel], places, kernel)
        kernel.rows.append(row)

    def _join_producer(self, row: NodeProfile) -> None:
        """Only the last of its producers to run can have taken a node in."""
        if claims := self._claims_on(row, [row.graph.producers.get(n) for n in row.node.inputs]):
            _, beside, kernel = max(claims, key=lambda claim: claim[:2])
            places = pattern_of(kernel.op).places(row.node.op)
            if later := [place for place in places if beside and place > beside[0]]:
                self._claim(row, kernel, later[:1])

    def _join_consumer(self, row: NodeProfile) -> None:
        nodes = [node for name in row.node.outputs for node in row.graph.consumers.get(name, ())]
        if claims := self._claims_on(row, nodes):
            _, beside, kernel = min(claims, key=lambda claim: claim[:2])
            places = pattern_of(kernel.op).places(row.node.op)
            if earlier := [place for place in places if beside and place < beside[-1]]:
                self._claim(row, kernel, earlier[-1:])

    def _claims_on(self, row: NodeProfile, nodes: Sequence[Node | None]) -> list[_Claim]:
        found = (self._rows.get((row.caller, node)) for node in nodes if node)
        return [self._claims[each] for each in found if each in self._claims and each in self._data]


def _depth(row: NodeProfile) -> int:
    return 1 + _depth(row.caller) if row.caller else 0


def _alike(kernel: RuntimeKernel, row: NodeProfile) -> bool:
    return kernel.shape is None or kernel.shape == row.shape


def _names(row: NodeProfile) -> set[str]:
    """Return what onnxruntime might call a node."""
    node = row.node
    names = {row.address, node.name, node.stored_name, *node.outputs}
    if row.caller and not row.caller.node.subgraphs:
        names |= {f"_inlfunc_{row.caller.node.op}_{name}" for name in (node.name, node.stored_name)}
    if not node.stored_name:
        names.add(f"{node.op}_{row.graph.positions[node]}")
    return names - {""}
