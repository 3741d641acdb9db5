"""Einsum."""

import math
import re
from collections import Counter
from string import ascii_letters

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.linear import matmul
from onnxstep.ops.registry import op
from onnxstep.ops.sums import total
from onnxstep.tensors import memory
from onnxstep.tensors.values import Tensor, shape_text

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")

# A tensor with one label for each axis.
Operand = tuple[Tensor, str]


@op("Einsum", since=12)
def einsum(*inputs: Tensor, equation: str) -> Tensor:
    """Multiply two operands at a time with `matmul`. NumPy's own loops are slow and sum naively."""
    terms, output = _parse(equation.replace(" ", ""), inputs)
    sizes = _sizes(inputs, terms)
    operands = [_distinct(x, term, sizes) for x, term in zip(inputs, terms, strict=True)]
    result = operands.pop(0)
    while operands:
        # Preferring shared labels keeps outer products, which can be huge, for last.
        shared = [len(set(labels) & set(result[1])) for _, labels in operands]
        other = operands.pop(shared.index(max(shared)))
        result = _contract(result, other, output + "".join(labels for _, labels in operands))
    x, labels = _sum_out(result, output)
    return x.transpose([labels.index(label) for label in output])


def _parse(equation: str, inputs: tuple[Tensor, ...]) -> tuple[list[str], str]:
    """Return the labels of each input and of the output, with any ellipsis spelt out."""
    left, arrow, output = equation.partition("->")
    terms = left.split(",")
    if len(terms) != len(inputs) or not all(map(_TERM.fullmatch, [*terms, output])):
        raise KernelError(f"'{equation}' is not an equation for {len(inputs)} inputs")
    unused = "".join(label for label in ascii_letters if label not in equation)
    spelt, most = [], 0
    for term, x in zip(terms, inputs, strict=True):
        hidden = x.ndim - len(term.replace("...", ""))
        spelt.append(term.replace("...", unused[:hidden][::-1]))
        if len(spelt[-1]) != x.ndim:
            raise KernelError(f"the term '{term}' doesn't fit the shape {shape_text(x.shape)}")
        most = max(most, hidden)
    if not arrow:
        once = [label for label, count in Counter(left).items() if count == 1 and label.isalpha()]
        output = "..." + "".join(sorted(once))
    output = output.replace("...", unused[:most][::-1])
    if len(set(output)) != len(output) or not set(output) <= set("".join(spelt)):
        raise KernelError(f"each output label of '{equation}' must be an input's, and be used once")
    return spelt, output


def _sizes(inputs: tuple[Tensor, ...], terms: list[str]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for x, term in zip(inputs, terms, strict=True):
        for label, size in zip(term, x.shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise KernelError(f"axes of sizes {sizes[label]} and {size} share a label")
    return sizes


def _distinct(x: Tensor, term: str, sizes: dict[str, int]) -> Operand:
    """Broadcast an input, and take its diagonal where a label repeats. Both are views."""
    labels = "".join(dict.fromkeys(term))
    if len(set(zip(term, x.shape, strict=True))) != len(labels):
        raise KernelError(f"the diagonal of {shape_text(x.shape)} needs axes of one size")
    stretched = np.broadcast_to(x, [sizes[label] for label in term])
    return np.asarray(np.einsum(f"{term}->{labels}", stretched)), labels


def _sum_out(operand: Operand, needed: str) -> Operand:
    x, labels = operand
    axes = tuple(axis for axis, label in enumerate(labels) if label not in needed)
    kept = "".join(label for label in labels if label in needed)
    return (total(x, axes).squeeze(axes) if axes else x), kept


def _contract(first: Operand, second: Operand, needed: str) -> Operand:
    (a, left), (b, right) = _sum_out(first, needed + second[1]), _sum_out(second, needed + first[1])
    batch = [label for label in left if label in right and label in needed]
    inner = [label for label in left if label in right and label not in needed]
    rows = [label for label in left if label not in right]
    columns = [label for label in right if label not in left]
    sizes = dict(zip(left + right, a.shape + b.shape, strict=True))

    def grouped(x: Tensor, labels: str, *groups: list[str]) -> Tensor:
        memory.check_fits(x.shape, x.dtype)
        ordered = x.transpose([labels.index(label) for group in groups for label in group])
        return ordered.reshape([math.prod(sizes[label] for label in group) for group in groups])

    y = matmul(grouped(a, left, batch, rows, inner), grouped(b, right, batch, inner, columns))
    labels = "".join(batch + rows + columns)
    return y.reshape([sizes[label] for label in labels]), labels
