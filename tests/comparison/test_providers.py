"""onnxruntime's providers and settings, OpenVINO and OpenCV."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxstep
from onnxstep.runtimes import RUNTIMES
from tests.builders import f32, normal, parse, run_onnxruntime
from tests.comparison.peers import X, blamed, chain, edited

# onnxruntime with a CUDA and a TensorRT that round every product's weights unless told not to.
GPU = """
import json, sys

if "onnxstep.runtimes.worker" in sys.orig_argv:
    import numpy as np, onnx, onnxruntime

    CPU, CUDA, TRT = (f"{{x}}ExecutionProvider" for x in ("CPU", "CUDA", "Tensorrt"))

    def note(what):
        with open({log!r}, "a") as log:
            print(json.dumps(what), file=log)

    class Part:
        ep_name, get_nodes = CUDA, list

    class Session(onnxruntime.InferenceSession):
        def __init__(self, path, settings, providers, **options):
            note(providers)
            self.asked = dict(providers)
            model = onnx.load(path) if isinstance(path, str) else onnx.load_from_string(path)
            if settings and settings.optimized_model_filepath:
                raise RuntimeError("Unable to serialize model as it contains compiled nodes")
            Part.ep_name = providers[0][0]
            for each in model.graph.initializer if self.asked[CUDA].get("use_tf32") != "0" else ():
                coarse = onnx.numpy_helper.to_array(each).astype(np.float16).astype(np.float32)
                each.CopyFrom(onnx.numpy_helper.from_array(coarse, each.name))
            super().__init__(model.SerializeToString(), settings, [CPU], **options)

        def get_providers(self):
            return [*self.asked, CPU]

        def get_provider_graph_assignment_info(self):
            return [Part]

    onnxruntime.InferenceSession = Session
    onnxruntime.get_available_providers = lambda: [TRT, CUDA, CPU]
    onnxruntime.preload_dlls = lambda: note("preloaded")
"""


@pytest.fixture
def gpu(tmp_path, monkeypatch):
    log = tmp_path / "log"
    (tmp_path / "sitecustomize.py").write_text(GPU.format(log=str(log)))
    monkeypatch.syspath_prepend(tmp_path)
    return lambda: [json.loads(line) for line in log.read_text().splitlines()]


@pytest.fixture
def webgpu(monkeypatch):
    """A real provider, on the software GPU that comes with Debian's Chromium."""
    driver = Path("/usr/lib/chromium/vk_swiftshader_icd.json")
    if not find_spec("onnxruntime_ep_webgpu") or not driver.exists():
        pytest.skip("It needs onnxruntime-ep-webgpu, and Debian's Chromium.")
    monkeypatch.setenv("VK_ICD_FILENAMES", str(driver))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver.parent), ":")  # for its Vulkan loader
    monkeypatch.setenv("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
    return "webgpu"


def network():
    text = """g (float[1,3,16,16] x) => (float[1,8] y) {
        [conv] a = Conv<pads=[1,1,1,1]>(x, w)  [relu] b = Relu(a)  c = GlobalAveragePool(b)
        d = Flatten(c)  [mix] e = MatMul(d, v)  y = Softmax(e) }"""
    return parse(text, w=normal(8, 3, 3, 3) / 5, v=normal(8, 8, seed=1) / 3)


def test_a_provider_that_ran_nothing_is_an_error():
    with pytest.raises(onnxstep.Error, match="AzureExecutionProvider took none of the model's"):
        onnxstep.compare(chain(), "onnxruntime", X, provider="azure")


def test_a_plugin_provider_says_which_nodes_it_left_to_the_cpu(webgpu):
    text = """g (float[16,32] x) => (y) {
        [first] a = MatMul(x, w)  [pick] b = Hardmax(a)  [skip] y = Add(a, b) }"""
    session = edited(parse(text, w=normal(32, 32)), X, w="x * 1.01")
    forced = {"forceCpuNodeNames": "skip"}
    found = onnxstep.compare(session, "onnxruntime", provider=webgpu, runtime_options=forced)
    assert blamed(found) == [["first"]]
    assert found.to_dict()["placement"] == {"WebGpuExecutionProvider": 1, "CPUExecutionProvider": 2}
    assert "WebGpuExecutionProvider ran 1 node (MatMul)." in found.notes


def test_tf32_is_named_with_the_option_that_turns_it_off(gpu):
    found = onnxstep.compare(chain(), "onnxruntime", X, provider="cuda")
    assert found.verdict == "match"
    assert "but it computes in TF32" in found.summary
    assert "The option use_tf32=0 turns that off" in found.notes[0]
    assert 60 < found.output_db < 100
    assert "preloaded" in gpu()
    exact = onnxstep.compare(
        chain(), "onnxruntime", X, provider="cuda", runtime_options="use_tf32=0"
    )
    assert (exact.output_db > 100, "TF32" in exact.summary) == (True, False)


def test_tensorrt_has_cuda_behind_it_and_each_its_own_options(gpu):
    options = {"trt_engine_cache_enable": True, "cuda:use_tf32": 0}
    session = edited(chain(), X, v="x * 1.01")
    found = onnxstep.compare(session, "onnxruntime", provider="tensorrt", runtime_options=options)
    assert (blamed(found), found.placement) == ([["second"]], {"TensorrtExecutionProvider": 4})
    assert gpu()[-1] == [
        ["TensorrtExecutionProvider", {"trt_engine_cache_enable": "1"}],
        ["CUDAExecutionProvider", {"use_tf32": "0"}],
    ]


@pytest.mark.parametrize(
    ("against", "option", "message"),
    [
        ("onnxruntime", "use_tf32=0", "no provider in use has such options"),
        ("onnxruntime", "enable_mem_reuse=perhaps", "it is one of 0, false"),
        ("onnxruntime", "custom_ops_library=absent.so", "can't take custom_ops_library"),
        ("onnxruntime", "provider_library=absent.so", "can't load"),
        ("onnxruntime", "fast", "KEY=VALUE"),
        ("openvino", "device=abacus", "no device 'ABACUS'"),
        ("openvino", "INFERENCE_PRECISION_HINT=f7", "can't take INFERENCE_PRECISION_HINT"),
        ("opencv", "target=abacus", "Choose from"),
        ("tract", "a=b", "takes no options"),
    ],
)
def test_an_option_that_would_do_nothing_is_an_error(against, option, message):
    with pytest.raises(onnxstep.Error, match=message):
        onnxstep.compare(chain(), against, X, runtime_options=[option])


@pytest.mark.parametrize("against", ["openvino", "opencv"])
def test_a_vendors_runtime_passes_a_healthy_model_and_shows_a_fault(against):
    inputs = {"x": normal(1, 3, 16, 16)}
    found = onnxstep.compare(network(), against, inputs)
    assert (found.verdict, found.counts["unchecked"]) == ("match", 0)
    assert blamed(onnxstep.compare(edited(network(), inputs, v="x * 1.01"), against)) == [["mix"]]


@pytest.mark.parametrize("zero", [np.int8(-128), np.uint8(0)])
def test_openvinos_fault_after_a_concat_is_found_where_it_has_it(zero, tmp_path):
    text = """g (float[1,8,8,8] x) => (y) {
        a = Abs(x)  b = Exp(x)  [join] c = Concat<axis=1>(a, b)  q = QuantizeLinear(c, s, z)
        d = DequantizeLinear(q, s, z)  w = DequantizeLinear(k, s)  [conv] y = Conv(d, w) }"""
    weights = (normal(4, 16, 1, 1) * 9).astype(np.int8)
    onnx.save(parse(text, 13, s=f32(0.0627), z=zero, k=weights), path := tmp_path / "m.onnx")
    inputs, options = {"x": normal(1, 8, 8, 8)}, {"runtime_options": {}}
    truth = run_onnxruntime(onnx.load(path), inputs)[0]
    is_wrong = abs(RUNTIMES["openvino"].load(str(path), options)(inputs)[0] - truth).max() > 0.3
    found = onnxstep.compare(path, "openvino", inputs)
    assert [{"join", "conv"} <= set(nodes) for nodes in blamed(found)] == [True] * int(is_wrong)
    assert any("With LP_TRANSFORMS_MODE=NO, the outputs" in x for x in found.notes) == is_wrong


def test_openvino_reports_to_nobody():
    code = "from onnxstep.runtimes import RUNTIMES; RUNTIMES['openvino'].version(); import sys; "
    code += "print([x for x in sys.modules if x.startswith('openvino_telemetry.')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
