"""The commands `info` and `run`."""

import signal
import weakref
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxstep
from tests.builders import f32, parse
from tests.cli.running import call

X = f32([[1, -4], [9, 16]])
ROOTS = """g (float[N, 2] x) => (float[N, 2] y) {
    [scale] scaled = Mul(x, w)
    [root] y = Sqrt(scaled)
}"""


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(ROOTS, w=f32([4, -1])), "m.onnx")
    np.save("x.npy", X[:1])
    return partial(call, capsys)


def test_info(cli):
    status, out, err = cli("info", "m.onnx")
    assert (status, err) == (0, "")
    assert "x  float32 N×2" in out
    data = cli("info", "m.onnx", "--json").json
    assert data["inputs"][0]["shape"] == ["N", 2]
    assert (data["operators"], data["parameters"]) == ({"Mul": 1, "Sqrt": 1}, 2)
    assert data["findings"] == []


def test_a_broken_graph_opens_but_does_not_run(cli):
    onnx.save(parse("g (float[1] x) => (float[1] y) { [odd] y = Frobnicate(x) }"), "m.onnx")
    info = cli("info", "m.onnx", "--json")
    assert info.status == 0
    assert [(each["severity"], each["node"]) for each in info.json["findings"]] == [
        ("error", "odd")
    ]
    status, out, err = cli("run", "m.onnx", "--json")
    assert (status, out) == (2, "")
    assert "Frobnicate" in err


def test_run_saves_the_outputs(cli):
    status, out, _ = cli("run", "m.onnx", "-i", "x.npy", "-o", "out.npz")
    assert status == 0
    assert "float32 1×2" in out
    assert {name: y.tolist() for name, y in np.load("out.npz").items()} == {"y": [[2, 2]]}


def test_all_adds_the_intermediates(cli):
    data = cli("run", "m.onnx", "-i", "x=x.npy", "--all", "-o", "out.npz", "--json").json
    assert list(np.load("out.npz")) == ["scaled", "y"]
    assert [(each["name"], each["values"]) for each in data["intermediates"]] == [
        ("scaled", [[4, 4]])
    ]


def test_all_holds_only_the_live_tensors(cli):
    made, alive = [], []

    @onnxstep.op("Counted", domain="local")
    def counted(x):
        alive.append(sum(each() is not None for each in made))
        made.append(weakref.ref(y := x + 1))
        return y

    chain = "\n".join(f"t{i + 1} = local.Counted(t{i})" for i in range(20))
    onnx.save(parse(f"g (float[9] t0) => (float[9] t20) {{ {chain} }}"), "m.onnx")
    assert cli("run", "m.onnx", "--all", "-o", "out.npz").status == 0
    assert len(np.load("out.npz")) == 20
    assert max(alive) <= 2


def test_a_single_output_as_npy_or_csv(cli):
    cli("run", "m.onnx", "-i", "x.npy", "-o", "y.npy")
    cli("run", "m.onnx", "-i", "x.npy", "-o", "y.csv")
    assert np.load("y.npy").tolist() == [[2, 2]]
    assert Path("y.csv").read_text() == "2.0,2.0\n"


def test_json_is_strict_and_notes_go_to_standard_error(cli):
    np.save("x.npy", X.astype(np.float64))
    result = cli("run", "m.onnx", "-i", "x.npy", "--json")
    [y] = result.json["outputs"]
    assert (y["values"], y["nans"], y["max"]) == ([[2, 2], [6, None]], 1, 6)
    assert "converted from float64" in result.err
    assert "1 NaN" in result.err


def test_generated_inputs_follow_dim_and_seed(cli):
    first, other = (cli("run", "m.onnx", "--dim", "N=3", "--seed", n, "--json") for n in (1, 2))
    assert "Generated 'x': float32 3×2" in first.err
    assert first.json["inputs"][0]["generated"]
    assert first.json["inputs"][0]["values"] != other.json["inputs"][0]["values"]


def test_precision(cli):
    np.save("x.npy", f32([[20000, 0]]))
    assert cli("run", "m.onnx", "-i", "x.npy", "--json").json["outputs"][0]["infs"] == 0
    result = cli("run", "m.onnx", "-i", "x.npy", "--precision", "fp16", "--json")
    assert result.json["outputs"][0]["infs"] == 1  # 80,000 is beyond float16


def test_a_failed_run_keeps_the_old_output(cli):
    text = """g (float[1] x) => (float[1] y) {
        first = Neg(x)
        [forever] y = Loop("", go, first) <body = b (int64 i, bool c, float[1] a)
            => (bool d, float[1] z) { d = Identity(c)  z = Neg(a) }>
    }"""
    onnx.save(parse(text, go=True), "m.onnx")
    Path("out.npz").write_text("old")
    status, _, err = cli("run", "m.onnx", "--max-iterations", 10, "--all", "-o", "out.npz")
    assert status == 2
    assert "'forever'" in err
    assert "10 iterations" in err
    assert Path("out.npz").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["m.onnx", "out.npz", "x.npy"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_run_leaves_nothing_behind(cli, number):
    @onnxstep.op("Interrupted", domain="local")
    def interrupted(x):
        signal.raise_signal(number)

    text = "g (float[1] x) => (float[1] y) { t = Neg(x)  y = local.Interrupted(t) }"
    onnx.save(parse(text), "m.onnx")
    usual = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
    previous = signal.signal(number, usual)  # ignored in the background, or under nohup
    status, _, err = cli("run", "m.onnx", "--all", "-o", "out.npz")
    signal.signal(number, previous)
    assert (status, err.splitlines()[-1]) == (2, "error: Interrupted.")
    assert sorted(path.name for path in Path().iterdir()) == ["m.onnx", "x.npy"]


@pytest.mark.parametrize("target", ["m.onnx", "./x.npy"])
def test_a_run_never_overwrites_what_it_reads(cli, target):
    before = Path(target).read_bytes()
    status, _, err = cli("run", "m.onnx", "-i", "x=x.npy", "-o", target)
    assert (status, Path(target).read_bytes()) == (2, before)
    assert "overwrite" in err


def test_what_a_plugin_prints_stays_out_of_the_json(cli):
    onnx.save(parse("g (float[1, 2] x) => (float[1, 2] y) { y = local.Noisy(x) }"), "m.onnx")
    Path("mine.py").write_text(
        "import onnxstep\n"
        "@onnxstep.op('Noisy', domain='local')\n"
        "def noisy(x):\n"
        "    print('hello')\n"
        "    return x * 2\n"
    )
    result = cli("run", "m.onnx", "-i", "x.npy", "--plugin", "mine.py", "--json")
    assert result.json["outputs"][0]["values"] == [[2, -8]]
    assert "hello" in result.err
