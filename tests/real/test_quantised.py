"""ResNet-50 against its static copies, whose blocks all look alike."""

import onnx
import pytest

from benchmarks.pairs import Pair
from benchmarks.planting import erased

pytestmark = pytest.mark.real


def is_early(node):
    return "/embedder/" in node or "/stages.0/layers.0/" in node


@pytest.mark.parametrize("variant", ["qdq_channels", "qoperator"])
def test_the_worst_three_are_in_the_first_block_whatever_the_names(variant):
    pair = Pair(f"resnet50_photo-{variant}")
    splicer = pair.splicer()
    with pair.compare(erased(onnx.load(pair.copy))) as report:
        checked = {each.name for each in report.tensors if each.status != "unchecked"}
        assert checked == {each.name for each in report.tensors if splicer.counterpart(each.name)}
        assert all(is_early(node) for each in report.culprits[:3] for node in each.nodes)
        assert min(each.local_db for each in report.culprits) > 15
        assert len(report.differences) == 1


def test_following_the_advice_gains_much_for_little():
    pair = Pair("resnet50_photo-qdq_channels")
    with pair.compare() as report:
        db, growth = pair.without(report.nodes_to_exclude[:6])
    assert db > pair.sqnr(onnx.load(pair.copy)) + 6
    assert growth < 1.02
