"""Real models run on generated inputs."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxstep
from benchmarks import zoo

pytestmark = pytest.mark.real

BUNDLED = sorted(Path(onnx.__file__).parent.glob("backend/test/data/light/*.onnx"))


@pytest.mark.parametrize("name", [*zoo.DOWNLOADS, *zoo.EXPORTS])
def test_zoo_models_give_finite_outputs(name):
    path = zoo.path(name)
    for y in onnxstep.run(path if path.exists() else path.with_name("encoder_model.onnx")).values():
        assert y.size
        assert np.isfinite(y).all()


@pytest.mark.parametrize("path", BUNDLED, ids=lambda path: path.stem)
def test_the_classifiers_in_the_onnx_package(path):
    [y] = onnxstep.run(path).values()
    assert y.size == 1000
