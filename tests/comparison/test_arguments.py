"""Mistakes in Python calls get an Error that names them, and are never passed over."""

import pytest

import onnxstep
from tests.comparison.peers import X, chain, edited


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"mask": X["x"]}, "name of an input"),
        ({"provider": [3]}, "each provider by name"),
        ({"timeout": "5"}, "number of seconds"),
        ({"seed": None}, "whole number"),
        ({"max_iterations": None}, "whole number"),
        ({"dims": [4]}, "as a dict"),
    ],
)
def test_a_keyword_of_the_wrong_type(keywords, reason):
    with pytest.raises(onnxstep.Error, match=reason):
        onnxstep.compare(chain(), "onnxruntime", X, **keywords)


@pytest.mark.parametrize(
    "keywords", [{"precision": "fp16"}, {"seed": 1}, {"max_iterations": 5}, {"dims": {"N": 2}}]
)
def test_what_a_session_settles_cannot_be_given_too(keywords):
    with pytest.raises(onnxstep.Error, match="brings its own"):
        onnxstep.compare(onnxstep.Session(chain(), X), "fp32", **keywords)


@pytest.mark.parametrize("against", ["fp16", "onnxruntime"])
def test_a_mapping_that_would_have_no_effect(against):
    with pytest.raises(onnxstep.Error, match="second model or a dump"):
        onnxstep.compare(chain(), against, X, mapping={"b": None})


def test_a_closed_comparison_keeps_its_figures_only(tmp_path):
    with onnxstep.compare(chain(), edited(chain(), X, b="x * 2"), X) as report:
        assert report.theirs("b").shape == X["x"].shape
        with pytest.raises(onnxstep.Error, match="one of the comparison's culprits"):
            report.save_reproducer(tmp_path, 1)
    assert report.to_dict()["verdict"] == "mismatch"
    for read in (report.ours, report.theirs, report.local, report.metrics):
        with pytest.raises(onnxstep.Error, match="is closed"):
            read("b")
    with pytest.raises(onnxstep.Error, match="is closed"):
        report.save_reproducer(tmp_path)
