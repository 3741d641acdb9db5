"""Models that only declare inputs."""

from onnx import helper

import onnxstep
from tests.builders import parse


def passing(inputs):
    """Return a model with these inputs, in ONNX's text syntax, whose outputs are its inputs."""
    return onnxstep.load(parse(f"g ({inputs}) => ({inputs}) {{}}"))


def with_inputs(*infos):
    return onnxstep.load(helper.make_model(helper.make_graph([], "g", infos, infos)))
