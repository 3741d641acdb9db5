"""Splits a table among the inputs of a model that takes one for each column, as pipelines do."""

from collections.abc import Set
from dataclasses import replace
from functools import partial

from onnxstep.inputs.conversion import is_float_column
from onnxstep.inputs.matching import plain_name
from onnxstep.inputs.shapes import is_column
from onnxstep.model.graph import Graph
from onnxstep.tensors import dtypes
from onnxstep.tensors.files import Entry
from onnxstep.tensors.files.failures import reading
from onnxstep.tensors.files.table_layout import parse_table
from onnxstep.tensors.files.tables import Table
from onnxstep.tensors.files.text import read_text
from onnxstep.tensors.values import DType, Tensor


def split_columns(graph: Graph, entry: Entry) -> list[Entry]:
    """Return an entry for each column if they are the model's inputs, or else the entry itself."""
    inputs = {plain_name(name): name for name in graph.required_inputs}
    narrow = [name for name in graph.required_inputs if is_column(graph.type_of(name).shape)]
    is_plain_text = entry.path.suffix.lower() not in (".csv", ".tsv") and len(inputs) == 1
    if entry.form != "table" or is_plain_text or (len(inputs) == 1 and not narrow):
        return [entry]
    one_column = len(inputs) == 1 and is_float_column(graph.type_of(narrow[0]))
    kinds = [graph.type_of(name).dtype or dtypes.FLOAT32 for name in narrow]
    gaps = bool(kinds) and all(each == dtypes.STRING or dtypes.is_float(each) for each in kinds)
    with reading(entry.path):
        text, strings = read_text(entry.path), dtypes.STRING in kinds
        table = parse_table(text, one_column=one_column, gaps=gaps, strings=strings)
        table = _with_names(table, inputs.keys())
        note = entry.with_note(" ".join(table.notes(entry.path.name))).note
    if table.header and inputs.keys() & map(plain_name, table.header):
        names = [inputs.get(plain_name(label), label) for label in table.header]
    elif not table.header and 1 < table.width == len(narrow) == len(inputs):
        names = narrow
    else:
        return [entry]
    types = [graph.type_of(name).dtype for name in names]
    return [
        Entry(entry.path, name, "numbers", partial(_column, table, place, types[place]), note)
        for place, name in enumerate(names)
    ]


def _with_names(table: Table, inputs: Set[str]) -> Table:
    """Only the model's names tell a header that is above text, or in a comment."""
    if inputs & set(map(plain_name, table.header or ())):
        return table
    if inputs & set(map(plain_name, table.caption)):
        return replace(table, header=table.caption)
    first, *rest = table.rows
    if rest and not table.header and inputs & set(map(plain_name, first.cells)):
        skipped = {**table.skipped, "header": [first.line]}
        return replace(table, header=first.cells, rows=rest, skipped=skipped)
    return table


def _column(table: Table, place: int, dtype: DType | None) -> Tensor:
    if dtype == dtypes.STRING:
        return table.strings([place])[:, 0]
    # An empty cell is how pandas writes NaN, which such pipelines impute.
    return table.numbers([place], gaps=dtype is not None and dtypes.is_float(dtype))[:, 0]
