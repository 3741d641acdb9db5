"""The operators of ai.onnx.ml other than trees."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper
from onnx.numpy_helper import from_array

import onnxstep
from tests.builders import f32, i64, normal, one_node, run_onnxruntime, run_op

ML = "ai.onnx.ml"
X = normal(5, 4)
KERNELS = ["LINEAR", "POLY", "RBF", "SIGMOID"]


def ml(op, *inputs, opset=4, **options):
    return run_op(op, *inputs, domain=ML, opset=opset, **options)


def strings(*values):
    return np.array(values, object)


def floats(count, seed=1):
    return normal(count, seed=seed).tolist()


def assert_like_onnxruntime(op, *inputs, opset=4, **options):
    model, feed = one_node(op, *inputs, domain=ML, opset=opset, **options)
    results = zip(onnxstep.run(model, feed).values(), run_onnxruntime(model, feed), strict=True)
    for ours, theirs in results:
        if ours.dtype.kind == "f":
            assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, strict=True)
        else:
            assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("ArrayFeatureExtractor", [X, i64([[3, 0], [1, 1]])], {}),
        ("ArrayFeatureExtractor", [strings("a", "b"), i64([1, 1, 0])], {}),
        ("Binarizer", [f32([0.5, 0.6, -1])], {"threshold": 0.5}),
        ("FeatureVectorizer", [X, X[:, :2]], {"inputdimensions": [3, 4]}),
        ("FeatureVectorizer", [i64([1, 2]), i64([3])], {"inputdimensions": [2, 1]}),
        ("Imputer", [i64([[0, 2], [3, 0]])], {"imputed_value_int64s": [7, 8]}),
        (
            "Imputer",
            [f32([[np.nan, 0], [3, np.nan]])],
            {"imputed_value_floats": [7.0], "replaced_value_float": np.nan},
        ),
        *[("Normalizer", [X], {"norm": norm}) for norm in ("MAX", "L1", "L2")],
        ("Normalizer", [i64([[0, 0], [3, -4]])], {"norm": "L1"}),
        ("Normalizer", [X[0].astype(np.float64)], {"norm": "L2"}),
        ("Scaler", [X], {"offset": floats(4), "scale": floats(4, 2)}),
        ("Scaler", [i64([[1, 2]])], {"offset": [0.5], "scale": [2.0]}),
        ("OneHotEncoder", [f32([[1.9, 4], [-1.5, 7]])], {"cats_int64s": [4, 1, -1]}),
        ("OneHotEncoder", [strings("b", "z")], {"cats_strings": ["a", "b"]}),
        ("CategoryMapper", [strings("b", "z")], {"cats_strings": ["b"], "cats_int64s": [9]}),
        ("CategoryMapper", [i64([[9], [1]])], {"cats_strings": ["b"], "cats_int64s": [9]}),
        ("LabelEncoder", [i64([1, 2, -1])], {"classes_strings": ["a", "b"], "opset": 1}),
        ("LabelEncoder", [strings("b", "z")], {"classes_strings": ["a", "b"], "opset": 1}),
        ("LabelEncoder", [i64(3)], {"keys_int64s": [3], "values_strings": ["c"], "opset": 2}),
        ("LabelEncoder", [f32([0.1, 2])], {"keys_floats": [0.1], "values_floats": [5.0]}),
        (
            "LinearRegressor",
            [X],
            {"coefficients": floats(8), "intercepts": floats(2), "targets": 2},
        ),
        (
            "SVMRegressor",
            [X],
            {"coefficients": floats(4), "rho": [0.5], "kernel_params": [0.0] * 3},
        ),
    ],
)
def test_agrees_with_onnxruntime(op, inputs, attributes):
    assert_like_onnxruntime(op, *inputs, **attributes)


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
def test_linear_classifier(transform):
    model = {"coefficients": floats(12), "intercepts": floats(3), "classlabels_ints": [5, 3, 9]}
    assert_like_onnxruntime("LinearClassifier", X, outputs=2, post_transform=transform, **model)


def test_a_linear_classifier_with_one_row_scores_both_classes():
    model = {"coefficients": [np.log(3)], "classlabels_strings": ["no", "yes"], "outputs": 2}
    labels, scores = ml("LinearClassifier", f32([[1], [-2]]), post_transform="LOGISTIC", **model)
    assert labels.tolist() == ["yes", "no"]
    assert_allclose(scores, [[1 / 4, 3 / 4], [9 / 10, 1 / 10]], rtol=1e-6)


def test_probit_is_the_normal_quantile():
    x = np.array([[0.5], [0.975], [0], [1], [2]])
    y = ml("LinearRegressor", x, coefficients=[1.0], post_transform="PROBIT")
    assert_allclose(y[:, 0], [0, 1.959964, -np.inf, np.inf, np.nan], rtol=1e-6)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("probabilities", [False, True])
def test_support_vector_classifier(kernel, classes, probabilities):
    counts, pairs = [2, 1, 3, 2][:classes], classes * (classes - 1) // 2
    assert_like_onnxruntime(
        "SVMClassifier",
        X,
        outputs=2,
        kernel_type=kernel,
        kernel_params=[0.25, 0.5, 3.0],
        vectors_per_class=counts,
        support_vectors=floats(4 * sum(counts)),
        coefficients=floats((classes - 1) * sum(counts), 2),
        rho=floats(pairs, 3),
        classlabels_strings=list("abcd"[:classes]),
        **({"prob_a": floats(pairs, 4), "prob_b": floats(pairs, 5)} if probabilities else {}),
    )


def test_support_vector_classifier_without_vectors_is_linear():
    model = {"coefficients": floats(12), "rho": [0.5], "kernel_params": [0.0] * 3}
    assert_like_onnxruntime("SVMClassifier", X, outputs=2, classlabels_ints=[1, 2, 3], **model)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("one_class", [0, 1])
def test_support_vector_regressor(kernel, one_class):
    model = {"support_vectors": floats(12), "coefficients": floats(3, 2), "rho": [0.1]}
    settings = {"kernel_type": kernel, "kernel_params": [0.25, 0.5, 2.0], "one_class": one_class}
    assert_like_onnxruntime("SVMRegressor", X, n_supports=3, **model, **settings)


def test_an_empty_batch_gives_empty_results():
    linear = {"coefficients": floats(12), "classlabels_ints": [1, 2, 3]}
    machine = linear | {"vectors_per_class": [2, 2, 2], "support_vectors": floats(24)}
    machine |= {name: floats(3) for name in ("rho", "prob_a", "prob_b")}
    for op, attributes in (("LinearClassifier", linear), ("SVMClassifier", machine)):
        labels, scores = ml(op, X[:0], outputs=2, post_transform="SOFTMAX", **attributes)
        assert (labels.shape, scores.shape) == ((0,), (0, 3))
    assert ml("OneHotEncoder", X[:0], cats_int64s=[1, 2]).shape == (0, 4, 2)
    assert ml("FeatureVectorizer", X[:0], X[:0]).shape == (0, 8)
    assert ml("ZipMap", X[:0], classlabels_int64s=[1, 2, 3, 4]) == []


def test_label_encoder_compares_bits_before_version_4():
    x, table = f32([0.0, -0.0, np.nan, -np.nan]), {"keys_floats": [0.0, np.nan]}
    assert ml("LabelEncoder", x, opset=2, values_int64s=[1, 2], **table).tolist() == [1, -1, 2, -1]
    assert ml("LabelEncoder", x, opset=4, values_int64s=[1, 2], **table).tolist() == [1, 1, 2, 2]


def test_label_encoder_takes_the_last_of_repeated_keys():
    keys, values = from_array(np.int16([1, 1])), from_array(np.float64([5, 6]))
    tensors = {"keys_tensor": keys, "values_tensor": values}
    y = ml("LabelEncoder", np.int16([1, 2]), default_tensor=from_array(np.float64([9])), **tensors)
    assert_array_equal(y, np.float64([6, 9]), strict=True)


def test_zip_map_makes_a_map_of_each_row():
    y = ml("ZipMap", f32([[1, 2], [3, 4]]), classlabels_strings=["a", "b"])
    assert y == [{"a": 1, "b": 2}, {"a": 3, "b": 4}]


def run_on_map(op, x, key_type, value_type, **attributes):
    model, _ = one_node(op, X, domain=ML, **attributes)
    element = helper.make_tensor_type_proto(value_type, [])
    model.graph.input[0].type.CopyFrom(helper.make_map_type_proto(key_type, element))
    return onnxstep.run(model, {"x0": x})["y0"]


def test_dict_vectorizer():
    types = TensorProto.STRING, TensorProto.INT64
    y = run_on_map("DictVectorizer", {"c": 8, "a": 4}, *types, string_vocabulary=list("acbz"))
    assert_array_equal(y, i64([[4, 8, 0, 0]]), strict=True)
    types = TensorProto.INT64, TensorProto.STRING
    y = run_on_map("DictVectorizer", {7: "x"}, *types, int64_vocabulary=[1, 7])
    assert y.tolist() == [["", "x"]]


def test_cast_map():
    x, types = {3: "1.5", 0: "-2"}, (TensorProto.INT64, TensorProto.STRING)
    assert_array_equal(run_on_map("CastMap", x, *types), f32([[-2, 1.5]]), strict=True)
    sparse = run_on_map("CastMap", x, *types, map_form="SPARSE", max_map=5)
    assert sparse.tolist() == [[-2, 0, 0, 1.5, 0]]
    with pytest.raises(onnxstep.Error, match="the key 3 is outside the 2 places"):
        run_on_map("CastMap", x, *types, map_form="SPARSE", max_map=2)
    types = TensorProto.INT64, TensorProto.FLOAT
    assert run_on_map("CastMap", {1: 2.9, 0: -1.5}, *types, cast_to="TO_INT64").tolist() == [
        [-1, 2]
    ]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("ArrayFeatureExtractor", [X, i64([4])], {}, "index 4 is outside the 4 features"),
        ("Scaler", [X], {"scale": [1.0, 2.0]}, "'scale' has 2 values for 4 features"),
        ("Normalizer", [X], {"norm": "L3"}, "'L3' is not supported"),
        ("OneHotEncoder", [i64([3])], {"cats_int64s": [1], "zeros": 0}, "3 is not one of its"),
        ("OneHotEncoder", [i64([3])], {"cats_strings": ["3"]}, "keys are string"),
        ("LabelEncoder", [i64([3])], {"keys_int64s": [3]}, "exactly one of the attributes values"),
        ("LinearRegressor", [X], {"coefficients": [1.0]}, "needs 1 features, but was given 4"),
        ("ZipMap", [X], {"classlabels_int64s": [1]}, "1 labels for 4 columns"),
    ],
)
def test_refusals(op, inputs, attributes, message):
    with pytest.raises(onnxstep.Error, match=message):
        ml(op, *inputs, **attributes)
