"""What a cluster's workers are sent, so that they need none of this machine's files."""

import os
import shutil
from pathlib import Path
from typing import Any

from distributed import WorkerPlugin, get_worker

from onnxstep.comparison.sweeps.brief import Brief, to_json
from onnxstep.comparison.sweeps.pools import own_place
from onnxstep.comparison.sweeps.process_pool import Parcel, ProcessPool
from onnxstep.comparison.sweeps.tally import Judgement
from onnxstep.errors import Error
from onnxstep.execution.run import DEFAULT_SHARE, memory_budget
from onnxstep.model.graph import Model
from onnxstep.temporary import temporary_folder

MOST_BYTES = 1_500_000_000  # they travel as one message, and Dask's end at 2 GiB


class Shipment(WorkerPlugin):  # type: ignore[misc]  # Dask's types are not read
    """Dask sets this up on every worker, also on one that joins or restarts later.

    The work is done in child processes, so that neither a crash nor a plugin's kernels reach a
    worker that others use too.
    """

    def __init__(self, brief: Brief, memory: int | None) -> None:
        self._memory = memory
        self._files: dict[str, bytes] = {}
        self.unsent: list[str] = []  # the workers must have these at the same path
        self._brief = to_json(brief, self._pack)

    def setup(self, worker: Any) -> None:
        self._folder = temporary_folder(worker.local_directory)
        for name in list(self._files):
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / name).write_bytes(self._files.pop(name))
        budget = self._memory or _default_budget(worker.memory_manager.memory_limit)
        self._processes = ProcessPool(self._brief, self._folder, worker.state.nthreads, budget)

    def teardown(self, worker: Any) -> None:
        if hasattr(self, "_processes"):
            self._processes.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def judge(self, parcel: Parcel) -> Judgement:
        if absent := [path for path in self.unsent if not Path(path).exists()]:
            raise Error(
                f"'{absent[0]}' is too large to send to the cluster, and a worker doesn't have it. "
                "Put it where every worker sees it under the same path."
            )
        return self._processes.judge(parcel)

    def _pack(self, item: Model | Path) -> str:
        """Take a plugin, or a model with its external data, and return its place on a worker."""
        main = Path(own_place(item))
        files = {main.name: main} | (_external_data(item) if isinstance(item, Model) else {})
        size = sum(map(len, self._files.values())) + sum(x.stat().st_size for x in files.values())
        is_scattered = any(Path(name).anchor or ".." in Path(name).parts for name in files)
        if size > MOST_BYTES or is_scattered:
            self.unsent.append(str(main))
            return str(main)
        folder = f"files-{len(self._files)}"
        self._files |= {Path(folder, n).as_posix(): path.read_bytes() for n, path in files.items()}
        return f"{folder}/{main.name}"


def judge_on_worker(shipment: str, parcel: Parcel) -> Judgement:
    worker = get_worker()
    plugin: Shipment = worker.plugins[shipment]
    try:
        return plugin.judge(parcel)
    except Error as error:
        # It may end with a command to copy, which is for that machine and not the user's own.
        raise Error(f"On the worker at {worker.address}: {str(error).rstrip('.')}") from None


def _external_data(model: Model) -> dict[str, Path]:
    external = model.storage.external if model.storage else {}
    return {os.path.normpath(name): file.path for name, file in external.items() if file.exists}


def _default_budget(worker_limit: int | None) -> int:
    usual = memory_budget(None)
    return min(usual, int(worker_limit * DEFAULT_SHARE)) if worker_limit else usual
