"""Classification losses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import onnxstep
from tests.builders import f32, i64, run_op


@pytest.mark.parametrize(
    ("reduction", "expected"), [("none", [1, 12, 0]), ("sum", 13), ("mean", 13 / (1 + 3))]
)
def test_an_ignored_sample_adds_no_loss_and_no_weight(reduction, expected):
    logs, labels = f32([[-1, -2], [-3, -4], [-np.inf, np.nan]]), i64([0, 1, -100])
    options = {"reduction": reduction, "ignore_index": -100}
    loss = run_op("NegativeLogLikelihoodLoss", logs, labels, f32([1, 3]), **options)
    assert_array_equal(loss, f32(expected), strict=True)


def test_cross_entropy_normalises_over_the_second_axis():
    scores = np.log([[[1, 1], [3, 1]]])
    loss, logs = run_op("SoftmaxCrossEntropyLoss", scores, i64([[1, 0]]), outputs=2, opset=12)
    assert_allclose(np.exp(logs), [[[1 / 4, 1 / 2], [3 / 4, 1 / 2]]])
    assert_allclose(loss, -(np.log(3 / 4) + np.log(1 / 2)) / 2)


def test_a_label_that_is_no_class_is_refused():
    with pytest.raises(onnxstep.Error, match="the label -1 is not one of its 2 classes"):
        run_op("NegativeLogLikelihoodLoss", f32([[0, 0]]), i64([-1]))
