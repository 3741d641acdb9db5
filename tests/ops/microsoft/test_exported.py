"""The operators that scikit-learn's and PyTorch's exporters take from com.microsoft."""

import numpy as np
import pytest

from tests.builders import f32, i64, normal
from tests.ops.expecting import refused, same
from tests.ops.quantised import assert_agrees, i32, run_microsoft

WORDS = np.array(["", "a", "ab", "abc", "abcd", "héllo wörld"], object)


@pytest.mark.parametrize(
    ("op", "inputs", "options"),
    [
        ("CDist", [normal(3, 4), normal(5, 4, seed=1)], {}),
        ("CDist", [normal(3, 4), normal(5, 4, seed=1)], {"metric": "euclidean"}),
        ("MurmurHash3", [WORDS], {"positive": 0}),
        ("MurmurHash3", [i32([[-1, 3]])], {"seed": 42}),
        ("MurmurHash3", [i64([-1, 2**40])], {"seed": -1}),
        ("MurmurHash3", [normal(3)], {}),
        ("Inverse", [normal(2, 3, 3) + 4 * np.eye(3, dtype=np.float32)], {}),
        ("Trilu", [normal(3, 4), i64(1)], {}),
        ("GridSample", [normal(1, 2, 3, 4), normal(1, 2, 3, 2, seed=1)], {}),
    ],
)
def test_agrees_with_onnxruntime(op, inputs, options):
    assert_agrees(op, *inputs, **options)


def test_near_points_far_from_the_origin_keep_their_distance():
    same(run_microsoft("CDist", f32([[1e6, 0]]), f32([[1e6 + 3, 4]])), f32([[25]]))


def test_a_singular_matrix_is_refused():
    with refused("is singular"):
        run_microsoft("Inverse", f32([[1, 2], [2, 4]]))
