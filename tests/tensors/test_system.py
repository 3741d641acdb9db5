"""A container's limit counts as the machine's memory does."""

import pytest

import onnxstep
from onnxstep.tensors import memory, system
from tests.builders import f32, i64, parse

GB = 10**9
TOO_LARGE = parse("g (float[1] x) => (float[] y) { y = Tile(x, size) }", size=i64([GB // 4]))

V2 = {"memory.max": GB, "memory.current": 0.9 * GB, "memory.stat": "inactive_file 200000000"}
V1 = {
    "memory.limit_in_bytes": GB,
    "memory.usage_in_bytes": 0.9 * GB,
    "memory.stat": "total_active_file 50000000\ntotal_inactive_file 150000000",
}
UNLIMITED = {"memory.max": "max", "memory.current": 1}


@pytest.fixture
def enter(tmp_path, monkeypatch):
    """Pretend to be in control groups, given the files of each folder."""

    def pretend(membership, folders):
        (tmp_path / "cgroup").write_text(membership)
        for folder, files in folders.items():
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
            for name, value in files.items():
                text = value if isinstance(value, str) else f"{value:.0f}"
                (tmp_path / folder / name).write_text(text + "\n")
        monkeypatch.setattr(system, "MEMBERSHIP", tmp_path / "cgroup")
        monkeypatch.setattr(system, "GROUPS", tmp_path)
        memory.release_idle()

    return pretend


@pytest.mark.parametrize(
    ("membership", "folders"),
    [
        ("0::/", {".": V2}),
        ("0::/job/step", {"job": V2, "job/step": UNLIMITED}),
        ("5:cpu:/a\n4:memory:/docker/abc\n0::/", {"memory": V1}),
    ],
    ids=["container", "a limit further up", "version 1, under the host's name"],
)
def test_a_tensor_beyond_the_limit_is_refused_before_the_kernel_kills(enter, membership, folders):
    enter(membership, folders)
    with pytest.raises(onnxstep.Error, match="only 300 MB is free"):
        onnxstep.run(TOO_LARGE, {"x": f32([1])})


def test_without_a_limit_the_machine_decides(enter):
    enter("0::/", {".": UNLIMITED})
    assert system.available_memory() > 0.3 * GB
