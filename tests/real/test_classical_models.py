"""Real exports of scikit-learn, XGBoost and LightGBM, against each library and onnxruntime."""

import importlib

import numpy as np
import pytest

import onnxstep
from tests.builders import run_onnxruntime

pytestmark = [pytest.mark.real, pytest.mark.filterwarnings("ignore")]

FEATURES = 6
OPSETS = {"": 18, "ai.onnx.ml": 3}
NAMES = np.array(["cat", "dog", "eel", "fox"])

CLASSIFIERS = {
    "sklearn.linear_model.LogisticRegression": {},
    "sklearn.linear_model.RidgeClassifier": {},
    "sklearn.linear_model.SGDClassifier": {"loss": "log_loss", "alpha": 0.1},
    "sklearn.naive_bayes.GaussianNB": {},
    "sklearn.neighbors.KNeighborsClassifier": {},
    "sklearn.neural_network.MLPClassifier": {"max_iter": 20},
    "sklearn.svm.LinearSVC": {},
    "sklearn.svm.SVC": {"probability": True},
    "sklearn.svm.NuSVC": {"kernel": "poly", "coef0": 1, "nu": 0.2},
    "sklearn.tree.DecisionTreeClassifier": {},
    "sklearn.ensemble.RandomForestClassifier": {"n_estimators": 16},
    "sklearn.ensemble.ExtraTreesClassifier": {"n_estimators": 15, "max_depth": 5},
    "sklearn.ensemble.GradientBoostingClassifier": {"n_estimators": 20},
    "sklearn.ensemble.AdaBoostClassifier": {"n_estimators": 5},
    "xgboost.XGBClassifier": {"n_estimators": 30, "n_jobs": 1},
    "lightgbm.LGBMClassifier": {"n_estimators": 30, "n_jobs": 1, "verbose": -1},
}
REGRESSORS = {
    "sklearn.linear_model.LinearRegression": {},
    "sklearn.svm.SVR": {},
    "sklearn.svm.NuSVR": {"kernel": "sigmoid", "gamma": 0.01},
    "sklearn.svm.LinearSVR": {},
    "sklearn.neighbors.KNeighborsRegressor": {},
    "sklearn.ensemble.RandomForestRegressor": {"n_estimators": 10},
    "sklearn.ensemble.GradientBoostingRegressor": {"n_estimators": 20},
    "xgboost.XGBRegressor": {"n_estimators": 30, "n_jobs": 1},
    "lightgbm.LGBMRegressor": {"n_estimators": 30, "n_jobs": 1, "verbose": -1},
}
TRANSFORMERS = {
    "sklearn.preprocessing.StandardScaler": {},
    "sklearn.preprocessing.RobustScaler": {},
    "sklearn.preprocessing.MinMaxScaler": {},
    "sklearn.preprocessing.Normalizer": {"norm": "l1"},
    "sklearn.preprocessing.Binarizer": {"threshold": 0.25},
    "sklearn.preprocessing.PolynomialFeatures": {},
    "sklearn.preprocessing.KBinsDiscretizer": {"encode": "onehot-dense"},
    "sklearn.impute.SimpleImputer": {},
    "sklearn.feature_selection.SelectKBest": {"k": 3},
    "sklearn.decomposition.PCA": {"n_components": 3},
}


def make(name, options):
    module, _, kind = name.rpartition(".")
    estimator = getattr(importlib.import_module(module), kind)(**options)
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=0)
    return estimator


def samples(name, seed):
    """Return features and a target. The estimators that accept missing values get some."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((300, FEATURES)).astype(np.float32)
    target = x[:, 0] + x[:, 1] * x[:, 2] + rng.normal(0, 0.3, len(x))
    if name.startswith(("xgboost", "lightgbm", "sklearn.impute")):
        x[rng.random(x.shape) < 0.1] = np.nan
    return x, target


def export(estimator, x):
    if type(estimator).__module__.startswith("sklearn"):
        import skl2onnx

        return skl2onnx.to_onnx(estimator, x[:1], target_opset=OPSETS)
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType

    library = type(estimator).__module__.partition(".")[0]
    convert = getattr(onnxmltools, f"convert_{library}")
    return convert(estimator, initial_types=[("X", FloatTensorType([None, x.shape[1]]))])


def table(value):
    return np.array([list(row.values()) for row in value]) if isinstance(value, list) else value


def run_beside_onnxruntime(model, x):
    ours = [table(value) for value in onnxstep.run(model, {"X": x}).values()]
    for mine, theirs in zip(ours, map(table, run_onnxruntime(model, {"X": x})), strict=True):
        assert mine.shape == theirs.shape
        if mine.dtype.kind == "f":
            np.testing.assert_allclose(mine, theirs, rtol=1e-4, atol=1e-4)
        else:
            np.testing.assert_array_equal(mine, theirs)
    return ours


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifier(name, classes):
    (x, target), (unseen, _) = samples(name, 0), samples(name, 1)
    y = np.digitize(target, np.quantile(target, np.arange(1, classes) / classes))
    estimator = make(name, CLASSIFIERS[name]).fit(x, y if "xgboost" in name else NAMES[y])
    labels, scores = run_beside_onnxruntime(export(estimator, x), unseen)
    assert labels.tolist() == estimator.predict(unseen).tolist()
    if hasattr(estimator, "predict_proba"):
        np.testing.assert_allclose(scores, estimator.predict_proba(unseen), atol=1e-5)


@pytest.mark.parametrize("name", REGRESSORS)
def test_regressor(name):
    (x, target), (unseen, _) = samples(name, 0), samples(name, 1)
    estimator = make(name, REGRESSORS[name]).fit(x, target)
    (y,) = run_beside_onnxruntime(export(estimator, x), unseen)
    np.testing.assert_allclose(y[:, 0], estimator.predict(unseen), atol=1e-5)


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_transformer(name):
    (x, target), (unseen, _) = samples(name, 0), samples(name, 1)
    estimator = make(name, TRANSFORMERS[name]).fit(x, target > 0)
    (y,) = run_beside_onnxruntime(export(estimator, x), unseen)
    np.testing.assert_allclose(y, estimator.transform(unseen), atol=1e-5)


@pytest.mark.parametrize("name", ["sklearn.svm.OneClassSVM", "sklearn.ensemble.IsolationForest"])
def test_outlier_detector(name):
    (x, _), (unseen, _) = samples(name, 0), samples(name, 1)
    estimator = make(name, {"n_estimators": 5} if "Forest" in name else {}).fit(x)
    labels, scores = run_beside_onnxruntime(export(estimator, x), unseen)
    np.testing.assert_array_equal(labels[:, 0], estimator.predict(unseen))
    np.testing.assert_allclose(scores[:, 0], estimator.decision_function(unseen), atol=1e-4)


def test_lightgbm_with_a_categorical_feature():
    x, target = samples("lightgbm", 0)
    x[:, 3] = np.arange(len(x)) % 7
    options = {"n_estimators": 10, "n_jobs": 1, "verbose": -1, "min_data_per_group": 5}
    estimator = make("lightgbm.LGBMRegressor", options)
    estimator.fit(x, target + 3 * np.isin(x[:, 3], [1, 4, 5]), categorical_feature=[3])
    model = export(estimator, x)
    assert b"BRANCH_EQ" in model.SerializeToString()
    (y,) = run_beside_onnxruntime(model, x)
    np.testing.assert_allclose(y[:, 0], estimator.predict(x), atol=1e-5)


@pytest.mark.parametrize("name", ["OneHotEncoder", "OrdinalEncoder"])
def test_encoder_of_strings(name):
    x = np.random.default_rng(0).choice(NAMES, (20, 2)).astype(object)
    options = {"sparse_output": False} if name == "OneHotEncoder" else {}
    estimator = make(f"sklearn.preprocessing.{name}", options).fit(x)
    (y,) = run_beside_onnxruntime(export(estimator, x.astype(str)), x)
    np.testing.assert_array_equal(y, estimator.transform(x))


def test_text_vectoriser():
    import skl2onnx
    from skl2onnx.common.data_types import StringTensorType

    texts = ["The cat sat on the mat.", "the dog, the cat", "Dogs chase THE cat; cats run"]
    estimator = make("sklearn.feature_extraction.text.TfidfVectorizer", {"ngram_range": (1, 2)})
    model = skl2onnx.convert_sklearn(
        estimator.fit(texts),
        initial_types=[("X", StringTensorType([None, 1]))],
        options={"locale": "C"},
        target_opset=OPSETS,
    )
    (y,) = run_beside_onnxruntime(model, np.array(texts, object)[:, None])
    np.testing.assert_allclose(y, estimator.transform(texts).toarray(), atol=1e-6)


def test_dict_vectoriser():
    import skl2onnx
    from skl2onnx.common import data_types as types

    estimator = make("sklearn.feature_extraction.DictVectorizer", {"sparse": False})
    estimator.fit([{"a": 1.0, "b": 2.0}, {"c": 3.0}])
    kind = types.DictionaryType(types.StringTensorType([1]), types.FloatTensorType([1]))
    model = skl2onnx.convert_sklearn(estimator, initial_types=[("X", kind)], target_opset=OPSETS)
    sample = {"c": 0.5, "a": 4.0, "unseen": 9.0}
    (y,) = run_beside_onnxruntime(model, sample)
    np.testing.assert_array_equal(y, estimator.transform([sample]))
