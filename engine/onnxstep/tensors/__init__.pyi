from .channels import channel_statistics as channel_statistics
from .difference import difference_of as difference_of
from .distributions import highest as highest, histogram as histogram, softmax_of as softmax_of
from .dtypes import (
    FLOAT16 as FLOAT16,
    STRING as STRING,
    bits as bits,
    compute_dtype as compute_dtype,
    from_onnx as from_onnx,
    is_float as is_float,
    is_integer as is_integer,
    widen as widen,
)
from .files.entries import Entry as Entry
from .files.reader import (
    as_path as as_path,
    file_entries as file_entries,
    in_natural_order as in_natural_order,
)
from .files.writers import save_csv as save_csv, save_npy as save_npy, writing_npz as writing_npz
from .metrics import Metrics as Metrics
from .sentinels import unmasked as unmasked
from .shrinking import outline as outline, picked as picked, shrink as shrink
from .sizes import parse_size as parse_size
from .slices import (
    Selection as Selection,
    SliceError as SliceError,
    as_index as as_index,
    index_text as index_text,
    parse_slice as parse_slice,
    part_text as part_text,
    select as select,
)
from .statistics import (
    Number as Number,
    Statistics as Statistics,
    chunks as chunks,
    holds_numbers as holds_numbers,
    real_numbers as real_numbers,
    statistics_of as statistics_of,
)
from .values import (
    DType as DType,
    Shape as Shape,
    Tensor as Tensor,
    Value as Value,
    describe as describe,
    dtype_name as dtype_name,
    shape_text as shape_text,
    tensors_in as tensors_in,
)
