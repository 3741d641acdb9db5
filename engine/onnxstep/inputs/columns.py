"""Splits a table among the inputs of a model that takes one for each column, as pipelines do."""

from functools import partial

from onnxstep.inputs.conversion import is_float_column, table_notes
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
    with reading(entry.path):
        table = parse_table(read_text(entry.path), one_column=one_column)
        if (
            not table.header
            and table.rows[1:]
            and inputs.keys() & map(plain_name, table.rows[0].cells)
        ):
            table = table.with_header()
        note = " ".join(table_notes(table, entry)) or None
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


def _column(table: Table, place: int, dtype: DType | None) -> Tensor:
    if dtype == dtypes.STRING:
        return table.strings([place])[:, 0]
    # An empty cell is how pandas writes NaN, which such pipelines impute.
    return table.numbers([place], gaps=dtype is not None and dtypes.is_float(dtype))[:, 0]
