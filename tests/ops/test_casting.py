import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import onnxstep
from tests.builders import f32, i64, parse, run_op
from tests.ops.expecting import (
    INT64_MAX,
    INT64_MIN,
    refused,
    same,
)

NARROW_FLOATS = [
    "bfloat16",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float6_e2m3fn",
    "float6_e3m2fn",
    "float4_e2m1fn",
]
EVERY_TYPE = [
    np.dtype(helper.tensor_dtype_to_np_dtype(code))
    for name, code in TensorProto.DataType.items()
    if not name.startswith(("UNDEFINED", "COMPLEX"))
]


def cast(x, dtype, **options):
    return run_op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), **options)


def strings(*texts):
    return np.array(texts, object)


def one(dtype):
    return np.array("1" if dtype.hasobject else 1, dtype)


@pytest.mark.parametrize("source", EVERY_TYPE, ids=str)
def test_every_type_casts_to_every_other(source):
    for target in EVERY_TYPE:
        same(cast(one(source), target), one(target))
        same(run_op("CastLike", np.empty((0, 2), source), one(target)), np.empty((0, 2), target))


def test_floats_truncate_to_integers_but_any_fraction_is_true():
    x = f32([-1.9, -0.5, 0, 0.5, 1.9])
    for dtype in ("int64", "int8", "int4"):
        same(cast(x, dtype), [-1, 0, 0, 0, 1], dtype)
    same(cast(f32([-0.5, -0.0, np.nan]), bool), [True, False, True])


def test_integers_wrap():
    same(cast(np.int16([200, -129]), "int8"), [-56, 127])
    same(cast(i64([9, -9, 2**40 + 3]), "int4"), [-7, 7, 3])
    same(cast(np.array([-1, 6], "int4"), "uint2"), [3, 2])
    same(cast(i64(-1), "uint64"), 2**64 - 1)


@pytest.mark.parametrize("dtype", NARROW_FLOATS)
def test_float64_rounds_once_to_the_nearest_and_ties_to_even(dtype):
    codes = np.arange(2 ** (ml_dtypes.finfo(dtype).bits - 1)).astype(f"u{np.dtype(dtype).itemsize}")
    with np.errstate(invalid="ignore"):
        grid = codes.view(dtype).astype(float)
    grid = grid[np.isfinite(grid)]
    below, above = grid[:-1], grid[1:]
    ties = (below + above) / 2
    same(cast(ties, dtype), np.where(np.arange(len(ties)) % 2, above, below), dtype)
    # These are ties too once they are in float32.
    same(cast(ties * (1 + 1e-12), dtype), above, dtype)
    same(cast(-ties * (1 - 1e-12), dtype), -below, dtype)


def test_a_large_integer_rounds_once_too():
    # bfloat16 has 2**30 and then 2**30 + 2**23. This is just past half way.
    same(cast(np.int32(2**30 + 2**22 + 1), "bfloat16"), 2.0**30 + 2**23)


def test_float8_saturates_unless_told_not_to():
    x = np.array([1e300, -np.inf, np.nan, 464])  # 464 is half way from 448 to a step beyond
    same(cast(x, "float8_e4m3fn"), [448, -448, np.nan, 448])
    same(cast(x, "float8_e4m3fn", saturate=0), [np.nan, np.nan, np.nan, 448])
    same(cast(x, "float8_e5m2", saturate=0), [np.inf, -np.inf, np.nan, 448])


def test_infinity_saturates_in_the_fnuz_types_only_from_opset_24():
    x = f32([np.inf, 1e9])
    same(cast(x, "float8_e4m3fnuz", opset=23), [np.nan, 240])
    same(cast(x, "float8_e4m3fnuz", opset=24), [240, 240])
    same(cast(np.array([1e300]), "float8_e4m3fnuz", opset=23), [240])


def test_wider_floats_overflow_and_narrower_ones_cannot():
    same(cast(np.array([1e300]), "bfloat16"), [np.inf])
    same(cast(i64([70000]), "float16"), [np.inf])
    same(cast(f32([100, -np.inf]), "float4_e2m1fn"), [6, -6])


@pytest.mark.parametrize(
    "mode, expected",
    [("up", [1, 2, 2, 0.5]), ("down", [1, 1, 1, 0.25]), ("nearest", [1, 1, 2, 0.25])],
)
def test_e8m0_rounds_to_a_power_of_two(mode, expected):
    same(cast(f32([1, 1.25, 1.5, 0.3]), "float8_e8m0fnu", round_mode=mode), expected)


def test_e8m0_outside_its_range():
    x = f32([0, 1e-42, 3e38, np.inf, np.nan])
    same(cast(x, "float8_e8m0fnu").view("u1"), [0, 0, 254, 254, 255])
    same(cast(x, "float8_e8m0fnu", saturate=0, round_mode="nearest").view("u1"), [255] * 5)


def test_numbers_become_plain_strings():
    x = f32([0.1, 3, -1e-5, np.inf, -np.inf, np.nan])
    same(cast(x, object), strings("0.1", "3", "-0.00001", "INF", "-INF", "NaN"))
    same(cast(i64([INT64_MIN]), object), strings("-9223372036854775808"))


def test_strings_become_numbers():
    same(cast(strings("1E8", "+inf", "-INF", "nan"), "f4"), [1e8, np.inf, -np.inf, np.nan])
    same(cast(strings("9223372036854775807", "-3", "100.5"), "int64"), [INT64_MAX, -3, 100])
    with refused("the string 'Hello' can't be read as float32"):
        cast(strings("1", "Hello"), "f4")


def test_opset_1_names_the_type():
    same(run_op("Cast", f32([1.5]), to="INT32", opset=1), np.int32([1]))
    with refused("'REAL' is not an ONNX element type"):
        run_op("Cast", f32([1.5]), to="REAL", opset=1)


def test_bit_cast_keeps_the_bits():
    same(run_op("BitCast", f32(1), to=TensorProto.INT32), np.int32(0x3F800000))
    same(run_op("BitCast", np.array([-1, 2], "int4"), to=TensorProto.FLOAT4E2M1), [-6, 1])
    with refused("the bits of float32 can't be read as int64"):
        run_op("BitCast", f32([1, 2]), to=TensorProto.INT64)


@pytest.mark.parametrize(("dtype", "sign"), [(np.int64, 1), (np.int64, -1), (np.uint64, 1)])
def test_a_huge_integer_rounds_to_bfloat16_only_once(dtype, sign):
    tie = 2**60 + 2**52
    x = np.array([sign * n for n in (tie - 1, tie, tie + 1, 3)], dtype)
    y = run_op("Cast", x, to=TensorProto.BFLOAT16).astype(float)
    assert (y * sign).tolist() == [2**60, 2**60, 2**60 + 2**53, 3]


@pytest.mark.parametrize("dropped", [0, 1, 0xFFF, 0x1000, 0x1001, 0x1FFF])
def test_large_tensors_round_to_float16_as_numpy_does(dropped):
    x = (np.arange(1 << 19, dtype=np.uint32) << 13 | dropped).view(np.float32)
    model = parse("g (float[n] x) => (float16[n] y) { y = Cast<to=10>(x) }")
    for values in (x, x[~np.isnan(x)]):
        with np.errstate(all="ignore"):
            expected = values.astype(np.float16)
        assert onnxstep.run(model, {"x": values})["y"].tobytes() == expected.tobytes()
