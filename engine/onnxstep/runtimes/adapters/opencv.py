"""OpenCV's dnn module."""

import re
from functools import partial
from typing import Any

from onnxstep.runtimes.adapter import Adapter, Options, Session, UnusableError

_SOURCE_PLACE = re.compile(r"OpenCV\(\S+\) \S+:\d+: error: ")


def load_opencv(path: str, options: Options) -> Session:
    import cv2
    import onnx

    def constant(prefix: str, value: str) -> int:
        known = {x.removeprefix(prefix).lower(): x for x in dir(cv2.dnn) if x.startswith(prefix)}
        if value.lower() not in known:
            raise UnusableError(f"OpenCV has no '{value}'. Choose from {', '.join(known)}")
        return int(getattr(cv2.dnn, known[value.lower()]))

    given = dict(options["runtime_options"])
    engine = [constant("ENGINE_", given.pop("engine"))] if "engine" in given else []
    net = cv2.dnn.readNetFromONNX(path, *engine)
    choices = {"backend": net.setPreferableBackend, "target": net.setPreferableTarget}
    switches = {"fusion": net.enableFusion, "winograd": net.enableWinograd}
    for key, value in given.items():
        if key in choices:
            choices[key](constant(f"DNN_{key.upper()}_", value))
        elif key in switches and value in ("0", "1"):
            switches[key](value == "1")
        else:
            known = "engine, backend, target, and fusion or winograd as 0 or 1"
            raise UnusableError(f"OpenCV can't take {key}={value}. Its options are {known}")
    names = [each.name for each in onnx.load(path, load_external_data=False).graph.output]

    def run(inputs: dict[str, Any]) -> list[Any]:
        for name, tensor in inputs.items():
            net.setInput(tensor, name)
        return list(net.forward(names))

    return run


def _version() -> str:
    import cv2

    return str(cv2.__version__)


ADAPTER = Adapter(
    name="opencv",
    module="cv2",
    load=load_opencv,
    version=_version,
    extra="opencv",
    label="OpenCV",
    about="Its dnn module",
    rank=60,
    takes_options=True,
    tidy=partial(_SOURCE_PLACE.sub, ""),
    remedies={"winograd=0": "it convolves by Winograd's method", "fusion=0": "it fuses nodes"},
    environment={"OPENCV_LOG_LEVEL": "ERROR"},
)
