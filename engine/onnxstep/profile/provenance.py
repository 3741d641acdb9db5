"""Whether a profile file is of this model. Another export of one network shares most names."""

import re
from collections.abc import Sequence

from onnxstep.profile.records import NodeProfile, RuntimeKernel
from onnxstep.wording import counted, percent

MOST_FOREIGN = 0.15  # of the kernels, of their time, or of our operations

# The optimiser adds these by itself, for layouts, types and quantised groups.
_ADDED = {"Cast", "Transpose", "Reshape", "Squeeze", "Unsqueeze", "Identity", "Split", "Concat"}
_ADDED |= {"Gather", "Slice", "QuantizeLinear", "DequantizeLinear"}
# It can fuse these, but not remove them.
_HEAVY = {"Conv", "ConvTranspose", "Gemm", "MatMul", "MatMulInteger", "MatMulNBits", "LSTM", "GRU"}
_ON_INTEGERS = re.compile("Dequantize|DynamicQuantize|QLinear|QGemm|QAttention|Integer")


def foreign_kernels(kernels: Sequence[RuntimeKernel]) -> list[RuntimeKernel]:
    """Return those that stand for no node. In a branch or a definition, that may be harmless."""
    return [
        each
        for each in kernels
        if not (each.rows or each.caller or each.op in _ADDED or "_inlfunc_" in each.name)
    ]


def why_foreign(rows: Sequence[NodeProfile], kernels: Sequence[RuntimeKernel]) -> str | None:
    """Say what shows that kernels, paired with rows already, are another model's."""
    foreign, seconds = foreign_kernels(kernels), sum(each.own_seconds for each in kernels)
    is_slow = sum(each.own_seconds for each in foreign) > MOST_FOREIGN * seconds
    if len(foreign) > 1 and (is_slow or len(foreign) > MOST_FOREIGN * len(kernels)):
        many = counted(len(foreign), "kernel")
        return f"the model has no node for {many}, such as '{foreign[0].name}'"
    working = _on_inputs(rows)
    claimed = {row for kernel in kernels for row in kernel.rows}
    missed = [row for row in working if row not in claimed and row.node.op in _HEAVY]
    share = _flops(missed) / (_flops(working) or 1)
    if len(missed) > len(foreign) + 1 and share > MOST_FOREIGN:
        name = max(missed, key=lambda row: row.own_flops or 0).address
        return f"it has no kernel for {percent(share)} of the model's operations, such as '{name}'"
    theirs = any(_ON_INTEGERS.search(each.op) for each in kernels)
    # A runtime may fold away the dequantising of weights, but not that of what is computed.
    ours = any(_ON_INTEGERS.search(row.node.op) for row in (rows if theirs else working))
    return "only one of the two is quantised" if ours != theirs else None


def _on_inputs(rows: Sequence[NodeProfile]) -> list[NodeProfile]:
    """Return the main graph's rows that depend on an input. A runtime works the others out once."""
    main = [row for row in rows if row.caller is None]
    varying, found = set(main[0].graph.required_inputs if main else ()), []
    for row in main:
        if row.node.op not in ("Shape", "Size") and varying.intersection(row.node.reads):
            varying.update(row.node.outputs)
            found.append(row)
    return found


def _flops(rows: Sequence[NodeProfile]) -> int:
    return sum(row.own_flops or 0 for row in rows)
