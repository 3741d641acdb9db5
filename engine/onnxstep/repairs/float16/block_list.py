"""The kept nodes, as the `node_block_list` of onnxruntime's float16 converter."""

from collections.abc import Collection
from typing import NamedTuple

from onnxstep.execution.precision import Policy
from onnxstep.execution.precision.assignment import Assignment
from onnxstep.model.graph import Model


class BlockList(NamedTuple):
    names: list[str]  # as the file has them, which is all that the converter goes by
    unnamed: list[str]  # the kept nodes that it therefore can't be told of


def block_list(model: Model, keep: Collection[str]) -> BlockList:
    kept, leaves = set(keep), Assignment(model, Policy("fp32")).leaves()
    stored = {types.address(node): node.stored_name for types, node in leaves}
    names = [name for address, name in stored.items() if address in kept and name]
    return BlockList(list(dict.fromkeys(names)), [each for each in keep if not stored[each]])
