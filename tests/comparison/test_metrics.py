"""Each metric against a plain calculation of it, and what a target and a focus decide."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import onnxstep
from tests.builders import f32, i64, normal, parse, value_info
from tests.cli.running import call
from tests.comparison.alignment.networks import with_weight


def returning(outputs):
    """A model whose outputs are its inputs, so that any values can be judged."""
    nodes = [helper.make_node("Identity", [f"{name}_in"], [name]) for name in outputs]
    inputs = [value_info(f"{name}_in", x) for name, x in outputs.items()]
    graph = helper.make_graph(nodes, "g", inputs, [value_info(*each) for each in outputs.items()])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)


def judged(ours, theirs, metric, **options):
    ours, theirs = (x if isinstance(x, dict) else {"y": x} for x in (ours, theirs))
    feed = {f"{name}_in": x for name, x in ours.items()}
    return onnxstep.compare(returning(ours), theirs, feed, metric=metric, **options)


def value(ours, theirs, metric, **options):
    return judged(ours, theirs, metric, **options).metric.value


def softmax(x):
    shifted = np.exp(np.float64(x) - x.max(-1, keepdims=True))
    return shifted / shifted.sum(-1, keepdims=True)


def cosines(a, b):
    a, b = np.float64(a), np.float64(b)
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


A = normal(3, 20, 12)
B = A + normal(3, 20, 12, seed=1)
RANKS = (np.take_along_axis(A, B.argmax(-1)[..., None], -1) < A).sum(-1)
KL = (softmax(A) * np.log(softmax(A) / softmax(B))).sum(-1)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("sqnr", 10 * np.log10(np.square(A).sum() / np.square(A - B).sum())),
        ("cosine", cosines(A, B).mean()),
        ("embedding", cosines(A.mean(1), B.mean(1)).mean()),
        ("top1", np.mean(RANKS == 0)),
        ("top5", np.mean(RANKS < 5)),
        ("kl", KL.mean()),
    ],
)
def test_each_metric_is_what_its_name_says(metric, expected):
    assert value(A, B, metric) == pytest.approx(expected, 1e-4)
    easier, harder = (
        expected * each for each in ((1.01, 0.99) if metric == "kl" else (0.99, 1.01))
    )
    assert judged(A, B, metric, target=easier).verdict == "match"
    assert judged(A, B, metric, target=harder).verdict == "mismatch"


def test_probabilities_get_no_second_softmax():
    assert value(f32(softmax(A)), f32(softmax(B)), "kl") == pytest.approx(KL.mean(), 1e-4)


def test_a_convolutional_head_and_a_single_chance_are_rows_of_classes():
    a, b = A[0], B[0]
    assert value(a[..., None, None], b[..., None, None], "top1") == np.mean(RANKS[0] == 0)
    assert value(f32([[0.2], [0.6], [0.9]]), f32([[0.3], [0.4], [0.6]]), "top1") == 2 / 3


def test_wrong_labels_are_not_hidden_by_right_scores():
    labels = A[0].argmax(1)
    ours, theirs = {"label": labels, "scores": A[0]}, {"label": labels + 1, "scores": A[0]}
    assert value(ours, theirs, "top1") == 0
    assert value(labels, np.where(np.arange(20) < 5, -1, labels), "top1") == 0.75


def test_a_cache_is_not_taken_for_class_scores():
    ours, theirs = {"logits": A, "present.0.key": A}, {"logits": A, "present.0.key": B}
    assert value(ours, theirs, "top1") == 1
    assert value(ours, theirs, "top1", focus="present.0.key") < 1


@pytest.mark.parametrize("metric", ["sqnr", "cosine", "embedding", "top1", "top5", "kl", "iou"])
@pytest.mark.parametrize("harm", ["nan", "inf", "shape"])
def test_a_ruined_output_meets_no_target(metric, harm):
    spoilt = A.copy()
    spoilt[0, 0, A[0, 0].argmax()] = np.nan if harm == "nan" else np.inf
    theirs = A[:, 1:] if harm == "shape" else spoilt
    report = judged(A, theirs, metric, target=1e6 if metric == "kl" else 0.01)
    assert report.verdict == "mismatch" and "ruined" in report.summary


def test_masks_overlap_by_class():
    ours = np.zeros((1, 8, 8), np.int64)
    ours[0, :4], ours[0, 4:, :4] = 1, 2
    theirs = np.where(np.arange(8)[:, None] == 3, 0, ours)
    expected = np.mean([16 / 24, 24 / 32, 1])
    scores = [f32(np.moveaxis(np.eye(3)[x], -1, 1)) * 4 - 1 for x in (ours, theirs)]
    assert value(ours, theirs, "iou") == pytest.approx(expected)
    assert value(*scores, "iou") == pytest.approx(expected)
    assert value(*(np.moveaxis(x, 1, -1) for x in scores), "iou") == pytest.approx(expected)
    for foreground in (lambda x: f32(x == 1)[:, None] * 0.8, lambda x: f32(x == 1) * 6 - 3):
        assert value(foreground(ours), foreground(theirs), "iou") == 0.75


CORNERS = f32([[x, y, x + 30, y + 40] for x in (10, 100, 200) for y in (20, 120)])
CLASSES, SCORES = i64([0, 1, 2, 0, 1, 2]), f32([0.9, 0.8, 0.7, 0.85, 0.6, 0.95])


def head(corners, classes, scores, objectness=False):
    """Each box is found by two anchors, among many that find nothing."""
    rows = np.zeros((40, 8), np.float32) + f32([300, 300, 9, 9, 0.001, 0.3, 0.3, 0.3])
    rows[:, 5:] *= 1 if objectness else 0.01
    for start, share in ((0, 1), (20, 0.9)):
        found = rows[start : start + len(scores)]
        found[:, :2], found[:, 2:4] = (corners[:, :2] + corners[:, 2:]) / 2 + start / 20, [30, 40]
        found[:, 4] = scores * share
        found[:, 5:] = np.eye(3)[classes] * (1 if objectness else found[:, 4:5])
    return rows[None] if objectness else np.delete(rows, 4, 1)[None]


def queries(corners, classes, scores, sigmoid=False):
    logits = np.full((1, 20, 4), -5, np.float32)
    logits[..., 3] = -5 if sigmoid else 3
    logits[0, : len(scores)] = np.eye(4)[classes] * 10 * scores[:, None] - 5
    centres = np.c_[(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]] / 400
    return {
        "logits": logits,
        "pred_boxes": f32(np.r_[centres, np.full((20 - len(scores), 4), 0.9)])[None],
    }


LAYOUTS = {
    "YOLOv8": lambda *x: head(*x).mT,
    "YOLOv8, turned": head,
    "YOLOv5": lambda *x: head(*x, objectness=True),
    "DETR": queries,
    "deformable DETR": lambda *x: queries(*x, sigmoid=True),
    "rows": lambda b, c, s: f32(np.c_[b, s, c]),
    "padded rows": lambda b, c, s: f32(np.pad(np.c_[b, s, c], ((0, 100 - len(s)), (0, 0))))[None],
    "class first": lambda b, c, s: f32(np.c_[c, s, b]),
    "numbered rows": lambda b, c, s: f32(np.c_[0 * c, b, c, s]),
    "SSD": lambda b, c, s: f32(np.c_[0 * c, c, s, b / 400])[None, None],
    "apart": lambda b, c, s: {"boxes": b, "labels": c, "scores": s},
    "dets and labels": lambda b, c, s: {"dets": f32(np.c_[b, s])[None], "labels": c[None]},
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_detections_are_matched_in_any_layout_order_and_number(layout):
    def f1(index, corners=CORNERS, classes=CLASSES):
        theirs = layout(corners[index], classes[index], SCORES[index])
        return value(layout(CORNERS, CLASSES, SCORES), theirs, "detections")

    everything = np.arange(6)
    assert f1(everything[::-1], CORNERS + 1) == 1
    assert f1(everything[1:]) == 10 / 11
    assert f1(everything, CORNERS + 25 * (everything == 2)[:, None]) == 5 / 6
    assert f1(everything, classes=np.where(everything == 1, 2, CLASSES)) == 5 / 6


def test_a_gate_with_nothing_to_count_is_no_match():
    nothing = head(CORNERS[:0], CLASSES[:0], SCORES[:0]).mT
    report = judged(nothing, nothing, "detections", target=0.9)
    assert (report.verdict, report.metric.value) == ("inconclusive", None)


def test_a_gate_on_outputs_that_were_not_saved_is_no_match():
    model = parse(
        "g (float[4,8] x) => (float[4,8] y) { a = Relu(x)  y = ReduceL1<axes=[0]>(a) }", 13
    )
    x = normal(4, 8)
    assert onnxstep.compare(model, {"a": np.maximum(x, 0)}, {"x": x}).verdict == "match"
    report = onnxstep.compare(model, {"a": np.maximum(x, 0)}, {"x": x}, target=20)
    assert report.verdict == "inconclusive"


@pytest.mark.parametrize(
    ("metric", "outputs", "fitting"),
    [
        ("detections", A[0], "sqnr, cosine, embedding, top1, top5 and kl."),
        ("top5", A[0, :, :3], "sqnr, cosine, embedding, top1 and kl."),
        ("iou", A[0, 0], "sqnr, cosine"),
        ("cosine", i64([1, 2]), "sqnr and top1."),
        ("top1", 9 * A[0, :, :1], "are sqnr."),
    ],
)
def test_a_metric_that_does_not_fit_lists_those_that_do(metric, outputs, fitting):
    with pytest.raises(onnxstep.Error, match="doesn't fit") as caught:
        judged(outputs, outputs, metric)
    assert fitting in str(caught.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "top-1"}, "Did you mean 'top1'"),
        ({"metric": "top1", "target": 99}, "from 0 to 1"),
        ({"metric": "absent.py:f"}, "can't be read"),
        ({"metric": lambda a, b: a["z"]}, "KeyError"),
        ({"metric": lambda a, b: a["y"]}, "must return one number"),
        ({"metric": None, "focus": "z[0]"}, "names no output"),
        ({"metric": None, "focus": "y[9]"}, "outside axis 0"),
        ({"metric": None, "focus": "y[:0]"}, "takes nothing"),
        ({"metric": None, "focus": "y[import os]"}, "can't be read"),
    ],
)
def test_bad_goals_are_refused(options, message):
    with pytest.raises(onnxstep.Error, match=message):
        judged(A, B, **options)


def two_faults():
    """`loud` spoils the first position a lot, and `quiet` the last one a little."""
    text = """g (float[N,4,8] x) => (float[N,4,8] logits) {
        [loud] a = Mul(x, first)  [quiet] b = Mul(a, last)  logits = MatMul(b, w) }"""
    ones = np.ones((4, 1), np.float32)
    model = parse(text, first=ones, last=ones, w=normal(8, 8))
    other = with_weight(model, "first", lambda x: f32([[3], [1], [1], [1]]))
    return model, with_weight(other, "last", lambda x: f32([[1], [1], [1], [1.1]]))


@pytest.mark.parametrize(
    "metric", ["sqnr", "kl", "top1", lambda a, b: -abs(a["logits"] - b["logits"]).max()]
)
def test_the_ranking_follows_the_focus(metric):
    (model, other), feed = two_faults(), {"x": normal(2, 4, 8)}
    whole = onnxstep.compare(model, other, feed, metric=metric)
    last = onnxstep.compare(model, other, feed, metric=metric, focus="logits[:, -1]")
    assert [each.nodes for each in whole.culprits] == [("loud",), ("quiet",)]
    assert [each.nodes for each in last.culprits] == [("quiet",), ("loud",)]
    assert last.output_db == whole.output_db
    assert last.culprits[0].impact_metric == pytest.approx(last.metric.value, 1e-3)


def test_the_ranking_follows_the_metric():
    """Adding a constant to every logit is a large error that changes no prediction."""
    text = "g (float[N,8] x) => (float[N,8] y) { [noise] a = Add(x, n)  [shift] y = Add(a, s) }"
    model = parse(text, n=np.zeros(8, np.float32), s=f32(0))
    other = with_weight(with_weight(model, "s", lambda _: f32(5)), "n", lambda _: normal(8) / 100)
    feed = {"x": normal(4, 8)}
    assert onnxstep.compare(model, other, feed).culprits[0].nodes == ("shift",)
    report = onnxstep.compare(model, other, feed, metric="top1", target=1)
    assert (report.verdict, report.culprits[0].nodes) == ("match", ("noise",))
    onnxstep.testing.assert_close(model, other, feed, metric="top1", target=1)
    with pytest.raises(AssertionError, match="misses the target"):
        onnxstep.testing.assert_close(model, other, feed, metric="kl", target=1e-9)


def test_padding_is_left_out_of_a_metric():
    text = """g (float[2,5,8] x, int64[2,5] attention_mask) => (float[2,5,8] hidden) {
        a = Mul(x, w)  hidden = Tanh(a) }"""
    model = parse(text, w=np.ones((5, 1), np.float32))
    other = with_weight(model, "w", lambda _: f32([[1], [1], [1], [1], [-1]]))
    feed = {"x": normal(2, 5, 8), "attention_mask": i64([[1, 1, 1, 1, 0], [1, 1, 0, 0, 0]])}
    for metric in ("embedding", "cosine"):
        assert onnxstep.compare(model, other, feed, metric=metric).metric.value == 1
        assert onnxstep.compare(model, other, feed, metric=metric, mask="none").metric.value < 0.9
    with pytest.raises(onnxstep.Error, match="only padding"):
        onnxstep.compare(model, other, feed, focus="hidden[:, -1]")


def test_a_target_that_rounding_misses_still_has_culprits():
    model, feed = two_faults()[0], {"x": normal(2, 4, 8)}
    assert onnxstep.compare(model, "fp16", feed).verdict == "match"
    report = onnxstep.compare(model, "fp16", feed, target=100)
    assert report.verdict == "mismatch" and report.culprits


@pytest.fixture
def classifiers(tmp_path, monkeypatch):
    """Nine samples of different sizes. One row of the 45 changes its class."""
    monkeypatch.chdir(tmp_path)
    model = parse("g (float[N,3] x) => (float[N,3] y) { [bias] y = Add(x, b) }", b=f32([0, 0, 0]))
    onnx.save(model, "a.onnx")
    onnx.save(with_weight(model, "b", lambda _: f32([0, 0.1, 0])), "b.onnx")
    Path("config.json").write_text('{"id2label": {"0": "cat", "1": "<b>dog", "2": "eel"}}')
    Path("in").mkdir()
    for rows in range(1, 10):
        x = np.tile(f32([5, 1, 0]), (rows, 1))
        x[2:3, 1] = 4.95 if rows == 4 else 1
        np.savez(f"in/{rows}.npz", x=x)
    return "compare", "a.onnx", "--against", "b.onnx", "--samples", "in"


def test_the_metric_over_all_samples_decides(classifiers, capsys):
    passed = call(capsys, *classifiers, "--metric", "top1", "--target", 0.97, "--json")
    assert (passed.status, passed.json["verdict"]) == (0, "match")
    assert passed.json["metric"] == {"name": "top1", "value": 44 / 45, "target": 0.97}
    assert passed.json["culprits"][0]["nodes"] == ["bias"]
    worst = passed.json["samples"][0]
    assert (worst["name"], worst["metric"]) == ("4.npz", 0.75)
    assert worst["ours"].startswith("cat 51%; <b>dog") and worst["theirs"].startswith("<b>dog")
    failed = call(capsys, *classifiers, "--metric", "top1", "--target", 0.99, "--html", "r.html")
    assert failed.status == 1 and "0.977, which misses the target of 0.99" in failed.out
    assert "&lt;b&gt;dog" in Path("r.html").read_text()
    Path("in/broken.npz").write_text("no")
    assert call(capsys, *classifiers, "--metric", "top1", "--target", 0.97).status == 2


def test_a_function_in_a_file_reaches_the_workers(classifiers, capsys):
    Path("mine.py").write_text("def rows(ours, theirs):\n    return len(theirs['y'])\n")
    result = call(
        capsys, *classifiers, "--metric", "mine.py:rows", "--target", 5, "--jobs", 2, "--json"
    )
    assert (result.status, result.json["metric"]["value"]) == (0, 5)


def test_python_takes_a_folder_or_a_list_of_samples(classifiers):
    listed = [dict(np.load(path)) for path in sorted(Path("in").iterdir())]
    for samples in ("in", listed):
        report = onnxstep.compare("a.onnx", "b.onnx", samples=samples, metric="top1", target=0.99)
        assert (report.verdict, report.metric.value) == ("mismatch", 44 / 45)
        assert report.examples[0].place == "y[2]"


def test_a_mismatch_suggests_the_metric_that_fits():
    for outputs, metric in [
        (A[0], "top1"),
        ({"logits": A}, "kl"),
        ({"last_hidden_state": A}, "embedding"),
        (head(CORNERS, CLASSES, SCORES).mT, "detections"),
    ]:
        doubled = (
            {n: 2 * x for n, x in outputs.items()} if isinstance(outputs, dict) else 2 * outputs
        )
        assert any(f"--metric {metric}," in x for x in judged(outputs, doubled, None).notes), metric
