import json

import onnx
import pytest

from onnxstep_app.cli import main


@pytest.fixture
def command(tmp_path, capsys):
    """Run `onnxstep profile` on a model, and return its status, output and complaints."""

    def run(model, *options):
        onnx.save(model, tmp_path / "model.onnx")
        status = main(["profile", str(tmp_path / "model.onnx"), *map(str, options)])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def profiled(command):
    """Return the JSON, with its nodes also by name."""

    def run(model, *options):
        status, output, complaints = command(model, "--json", "--runs", 3, *options)
        assert status == 0, complaints
        report = json.loads(output)
        return report | {"by_name": {node["node"]: node for node in report["nodes"]}}

    return run
