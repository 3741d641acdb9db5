import os

# Test workers already fill the cores, and BLAS threads would only fight over them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_config(tmp_path_factory):
    """No test, and no command that a test starts, touches the user's list of recent files."""
    os.environ["ONNXSTEP_CONFIG"] = str(tmp_path_factory.mktemp("config"))
