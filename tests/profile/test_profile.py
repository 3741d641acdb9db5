"""`onnxstep profile`: what it counts, how that adds up, and the files that it saves."""

import csv
import itertools
import json

import pytest

import onnxstep
from onnxstep.ops import registry
from tests.builders import i64, normal, one_node, parse
from tests.profile.models import layers, looping, named


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "expected"),
    [
        ("MatMul", [(2, 3, 5), (5, 7)], {}, 2 * 2 * 3 * 5 * 7),
        ("MatMul", [(5,), (4, 5, 7)], {}, 2 * 4 * 5 * 7),
        ("Gemm", [(5, 3), (7, 5), (7,)], {"transA": 1, "transB": 1}, 2 * 3 * 5 * 7 + 3 * 7),
        ("Conv", [(1, 4, 8, 8), (6, 2, 3, 3), (6,)], {"group": 2}, 6 * 36 * (2 * 18 + 1)),
        ("ConvTranspose", [(1, 4, 5), (4, 3, 2)], {"strides": [2]}, 2 * 4 * 5 * 3 * 2),
        ("MaxPool", [(1, 2, 6, 6)], {"kernel_shape": [2, 2], "strides": [2, 2]}, 18 * 4),
        ("LSTM", [(6, 2, 3), (1, 20, 3), (1, 20, 5)], {"hidden_size": 5}, 2 * 12 * 20 * 8),
        ("Einsum", [(2, 3, 4), (1, 4, 5)], {"equation": "...ij,...jk"}, 2 * 2 * 3 * 4 * 5),
        ("Attention", [(1, 4, 3, 8), (1, 2, 5, 8), (1, 2, 5, 6)], {}, 2 * 4 * 3 * 5 * (8 + 6)),
        ("Add", [(3, 1), (4,)], {}, 12),
        ("ReduceSum", [(3, 4)], {}, 12),
        ("Transpose", [(3, 4)], {}, 0),
        ("Det", [(3, 3)], {}, None),
    ],
)
def test_flops(profiled, op, shapes, attributes, expected):
    report = profiled(one_node(op, *[normal(*shape) for shape in shapes], **attributes)[0])
    assert report["flops"] == report["by_name"]["node"]["flops"] == expected
    assert report["uncounted_operators"] == [op] * (expected is None)


def test_bytes_moved_are_only_those_needed(profiled):
    model = parse(
        """g (float[10] x) => (float[20] y) {
            [gather] rows = Gather(table, ids)
            [add] sum = Add(rows, x)
            [square] squares = Mul(sum, sum)
            [reshape] y = Reshape(squares, flat)
        }""",
        table=normal(1000, 10),
        ids=i64([1, 2]),
        flat=i64([-1]),
    )
    moved = {name: node["bytes_moved"] for name, node in profiled(model)["by_name"].items()}
    assert moved == {"gather": 80 + 16 + 80, "add": 80 + 40 + 80, "square": 160, "reshape": 0}


@pytest.mark.parametrize("size", [10, 100_000])
def test_live_memory_counts_a_view_once_and_no_weights(profiled, size):
    model = parse(
        f"""g (float[{size}] x) => (float y) {{
            [add] a = Add(x, w)
            [view] b = Unsqueeze(a, zero)
            [neg] c = Neg(b)
            [join] d = Concat<axis = 0>(b, c)
            [sum] e = ReduceSum<keepdims = 0>(d)
            [abs] y = Abs(e)
        }}""",
        w=normal(size),
        zero=i64([0]),
    )
    report, one = profiled(model), 4 * size
    live = [node["live_bytes"] for node in report["nodes"]]
    assert live == [2 * one, 2 * one, 3 * one, 5 * one, 3 * one + 4, one + 8]
    assert (report["live_bytes"], report["peak_node"]) == (5 * one, "join")


def test_totals_add_up_and_count_a_shared_weight_once(profiled):
    report = profiled(layers())
    scopes = {each["scope"]: each for each in report["scopes"]}
    assert {name: each["nodes"] for name, each in scopes.items()} == {
        "first": 2,
        "second": 10,
        "second/norm": 9,
    }
    assert scopes["first"]["parameters"] == 4096
    assert report["parameters"] == scopes["second"]["parameters"] == 4096 + 130
    for key in ("seconds", "flops", "bytes_moved"):
        assert sum(each[key] for each in report["nodes"]) == pytest.approx(report[key])
        assert sum(each[key] for each in report["operators"]) == pytest.approx(report[key])
        assert scopes["first"][key] + scopes["second"][key] == pytest.approx(report[key])


def test_loop_bodies_are_summed(profiled):
    report = profiled(looping())
    nodes = report["by_name"]
    assert {name: node["calls"] for name, node in nodes.items()} == {
        "loop": 1,
        "loop/body/more": 5,
        "loop/body/early": 5,
        "loop/body/choose": 5,
        "loop/body/choose/then_branch/Mul#0": 2,
        "loop/body/choose/else_branch/Mul#0": 3,
    }
    assert nodes["loop"]["flops"] == report["flops"] == 5 * 100 + 5
    assert nodes["loop"]["seconds"] == pytest.approx(sum(n["own_seconds"] for n in nodes.values()))
    assert sum(each["seconds"] for each in report["operators"]) == pytest.approx(report["seconds"])


def test_time_is_the_median_after_a_warm_up(profiled, monkeypatch):
    now, durations = [0.0], iter([100.0, 3.0, 50.0, 1.0, 2.0, 4.0])
    monkeypatch.setattr("onnxstep.execution.machine.perf_counter", lambda: now[0])
    list(registry.all_kernels())  # ours register once, so they must be in before the copy
    monkeypatch.setattr(registry, "_kernels", dict(registry._kernels))

    @onnxstep.op("Scripted", domain="local")
    def scripted(x, /):
        now[0] += next(durations)
        return x

    model = parse("g (float[4] x) => (float[4] y) { [slow] a = local.Scripted(x) y = Neg(a) }")
    report = profiled(model, "--runs", 5)
    assert report["run_seconds"] == [3, 50, 1, 2, 4]
    assert [(n["seconds"], n["spread_seconds"]) for n in report["nodes"]] == [(3, 2), (0, 0)]


def test_the_tables_say_whose_times_they_are(command):
    status, output, _ = command(layers())
    assert status == 0
    for text in ("in NumPy", "By operator", "By scope", "/first/MatMul", "66 k"):
        assert text in output


def test_a_model_with_no_steps(command):
    status, output, _ = command(parse("g (float[4] x) => (float[4] x) {}"))
    assert (status, output.startswith("0 nodes")) == (0, True)


def test_trace_slices_nest_and_never_overlap(profiled, tmp_path):
    report = profiled(looping(), "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [each for each in events if each["ph"] == "X"]
    assert [each["name"] for each in slices] == list(report["by_name"])
    assert slices[0]["dur"] == pytest.approx(report["seconds"] * 1e6, abs=1e-3)
    spans = [(round(e["ts"] * 1e3), round((e["ts"] + e["dur"]) * 1e3)) for e in slices]
    for (start, end), (later, later_end) in itertools.combinations(spans, 2):
        assert later >= end or (later >= start and later_end <= end)
    assert any(each["ph"] == "C" and each["args"]["bytes"] >= 800 for each in events)


@pytest.mark.parametrize("name", ["=1+1", "@SUM(A1)", '-2,"3"\n4'])
def test_csv_keeps_formulas_as_text(profiled, tmp_path, name):
    report = profiled(named(name), "--csv", tmp_path / "nodes.csv")
    with (tmp_path / "nodes.csv").open(encoding="utf-8-sig", newline="") as file:
        first, _ = csv.DictReader(file)
    assert (first["node"], first["flops"]) == (f"'{name}", "4")
    assert float(first["seconds"]) == report["nodes"][0]["seconds"]


def test_mistakes_are_refused(command, tmp_path):
    for options, reason in [
        (["--runs", "0"], "1 or more"),
        (["--runtime", "tensorrt"], "'tensorrt' is neither"),
        (["--trace", tmp_path], "not a file's name"),
        (["--csv", tmp_path / "model.onnx"], "would overwrite"),
        (["--csv", tmp_path / "a", "--trace", tmp_path / "a"], "would overwrite"),
    ]:
        status, output, complaints = command(layers(), *options)
        assert (status, output) == (2, "")
        assert reason in complaints


def test_a_failing_node_is_named(command):
    status, _, complaints = command(one_node("MatMul", normal(2, 3), normal(4, 5))[0])
    assert status == 2
    assert "Node 'node' (MatMul) failed" in complaints
