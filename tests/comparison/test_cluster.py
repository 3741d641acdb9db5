"""`onnxstep compare --scheduler`, on a real Dask cluster on this machine."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from distributed import Client, LocalCluster

from onnxstep.comparison.sweeps import cluster as cluster_module
from tests.cli.running import COMMAND, call, spawn
from tests.comparison.sweeping import SWEEP, save_models, save_pair, save_plugin, save_sample


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def local_cluster(workers):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=str(Path("dask").absolute()),
        silence_logs=50,
    )


def test_a_cluster_needs_none_of_our_files_and_outlives_a_worker(capsys, tmp_path):
    save_pair()
    save_sample("slow", 7)
    serial = call(capsys, *SWEEP, "--json").json
    save_models("local.Gate")
    waiting = save_plugin(tmp_path)
    with local_cluster(2) as cluster, Client(cluster) as client:
        words = ("--plugin", "gate.py", "--json", "--scheduler", cluster.scheduler_address)
        process = subprocess.Popen([*COMMAND, *SWEEP, *words], stdout=subprocess.PIPE, text=True)
        while not waiting.exists():
            assert process.poll() is None
            time.sleep(0.05)
        judge = psutil.Process(int(waiting.read_text()))
        brief = next(Path(word) for word in judge.cmdline() if word.endswith(".json"))
        sent = {path.name for path in brief.parent.rglob("*")}
        assert {"a.onnx", "a.weights", "b.onnx", "b.weights", "gate.py"} <= sent
        assert str(tmp_path) not in brief.read_text()
        judge.parent().kill()
        assert (json.loads(process.communicate()[0]), process.returncode) == (serial, 1)
        plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
        assert "onnxstep" not in str(plugins)


def test_a_cluster_without_workers_is_an_error(capsys, monkeypatch):
    save_pair()
    monkeypatch.setattr(cluster_module, "WORKERS_SECONDS", 0)
    with local_cluster(0) as cluster:
        result = call(capsys, *SWEEP, "--scheduler", cluster.scheduler_address)
    assert (result.status, "has had no workers" in result.err) == (2, True)


@pytest.mark.parametrize("is_listening", [False, True])
def test_a_scheduler_that_does_not_answer_is_an_error(is_listening, capsys, monkeypatch):
    save_pair()
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if is_listening:
            ours.listen()
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        result = call(capsys, *SWEEP, "--scheduler", address)
    assert (result.status, f"No Dask scheduler answers at '{address}'" in result.err) == (2, True)


def test_a_malformed_address_gets_one_line():
    save_pair()
    result = spawn(*SWEEP, "--scheduler", "nonsense://")
    assert (result.status, result.err.count("\n"), "nonsense" in result.err) == (2, 1, True)


def test_a_missing_extra_gets_a_hint(capsys, monkeypatch):
    save_pair()
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install distributed\n" in call(capsys, *SWEEP, "--scheduler", "unused").err
