import re

import numpy as np
import onnx
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_array_equal
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

import onnxstep
from tests.builders import i64, one_node, run_op
from tests.ops.quantised import codes, u8

# The schema's own table: each format with its values and bytes in a block.
FORMATS = re.findall(
    r"\| (gguf:\w+) \| \w+ \| (\d+) \| (\d+) \|", onnx.defs.get_schema("DequantizePacked").doc
)


def test_codes_are_packed_lowest_bit_first():
    # 1 + 2 · 2**5 + 3 · 2**10 = 3137 = 65 + 12 · 256
    assert run_op("Pack", u8([1, 2, 3]), bits=5).tolist() == [65, 12]
    assert run_op("Pack", u8([1, 2, 3]), bits=5, output_type=TensorProto.UINT32).tolist() == [3137]


@given(
    coding=st.sampled_from([(2, 1), (8, 1), (256, 1), (3, 5), (5, 3), (7, 22), (2, 62)]),
    length=st.integers(0, 70),
    storage=st.sampled_from([TensorProto.UINT8, TensorProto.UINT32]),
)
def test_pack_writes_groups_end_to_end_and_unpack_reads_them(coding, length, storage):
    radix, size = coding
    x = (codes(length, 2).astype(int) % radix).astype(np.uint8)
    options = {"radix": radix, "group_size": size, "axis": 0}
    packed = run_op("Pack", x, output_type=storage, **options)
    width = (radix**size - 1).bit_length()
    stream = sum(
        int(code) * radix ** (i % size) << i // size * width for i, code in enumerate(x[:, 1])
    )
    assert int.from_bytes(packed[:, 1].tobytes(), "little") == stream
    assert_array_equal(run_op("Unpack", packed, i64(length), **options), x, strict=True)


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message"),
    [
        ("Pack", [u8([4])], {"bits": 2}, "the code 4 doesn't fit"),
        ("Pack", [u8([1])], {"bits": 2, "radix": 3}, "either bits, or both radix and group_size"),
        ("Unpack", [u8([1]), i64(9)], {"bits": 2}, "9 codes take 3 words"),
        ("Unpack", [u8([243]), i64(5)], {"radix": 3, "group_size": 5}, "243 is no group"),
        ("DequantizePacked", [codes(17)], {"format": "gguf:q4_0", "shape": [32]}, "of 18 bytes"),
        (
            "DequantizePacked",
            [codes(18)],
            {"format": "gguf:q4_0", "shape": [2, 16]},
            "whole blocks",
        ),
        ("DequantizePacked", [codes(18)], {"format": "Q4_0", "shape": [32]}, "'Q4_0' is unknown"),
    ],
)
def test_payloads_that_dont_fit_are_refused(op, inputs, options, message):
    with pytest.raises(onnxstep.Error, match=message):
        run_op(op, *inputs, **options)


def test_a_q4_0_block_gives_its_low_nibbles_first():
    block = np.concatenate([np.array([0.5], "<f2").view(np.uint8), u8([0xF0] * 16)])
    y = run_op("DequantizePacked", block, format="gguf:q4_0", shape=[32])
    assert y.tolist() == [0.5 * (0 - 8)] * 16 + [0.5 * (15 - 8)] * 16


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # random bytes make some scales infinite
@pytest.mark.parametrize(("name", "values", "size"), FORMATS)
def test_every_gguf_format_decodes_random_blocks_as_the_reference_does(name, values, size):
    blocks = 300
    payload, shape = codes(blocks * int(size)), [blocks, int(values)]
    model, feed = one_node("DequantizePacked", payload, format=name, shape=shape)
    (expected,) = ReferenceEvaluator(model).run(None, feed)
    assert_array_equal(onnxstep.run(model, feed)["y0"], expected, strict=True)
