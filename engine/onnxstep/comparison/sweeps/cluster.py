"""Judges samples on a Dask cluster. Dask itself gives a dead worker's samples to another."""

import contextlib
import logging
import math
import secrets
import threading
import time
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError, Future
from functools import partial
from typing import Any

from distributed import Client, KilledWorker

from onnxstep.comparison.sweeps.brief import Brief
from onnxstep.comparison.sweeps.process_pool import Parcel
from onnxstep.comparison.sweeps.shipment import Shipment, judge_on_worker
from onnxstep.comparison.sweeps.tally import Judgement
from onnxstep.errors import Error
from onnxstep.installing import python_command
from onnxstep.tensors.values import Value

CONNECT_SECONDS = 5
WORKERS_SECONDS = 30  # that a cluster may be without any, as while one restarts
CHECK_SECONDS = 1
AHEAD = 4  # samples for each thread, to hide the trips through the scheduler

_NEEDS = (
    "The scheduler and its workers need onnxstep, in the same version as here. On each, in a clone "
    'and with the Python that runs Dask, run: python -m pip install ".[dask]"'
)


class _Client(Client):  # type: ignore[misc]  # Dask's types are not read
    def __del__(self) -> None:
        """Dask's would wait in vain to close one that never connected, and print a traceback."""


class Cluster:
    def __init__(self, brief: Brief, address: str, memory: int | None) -> None:
        self._address, self._name = address, f"onnxstep-{secrets.token_hex(8)}"
        self._threads, self._checked, self._staffed = 0, -math.inf, time.monotonic()
        self._sent: set[Any] = set()  # Dask drops a task once nothing refers to its future
        with contextlib.ExitStack() as stack:
            stack.enter_context(_quiet())
            self._client = self._connect()
            stack.callback(self._leave)
            shipment = Shipment(brief, memory)
            with self._explaining():
                self._client.register_plugin(shipment, self._name)
            self._held = stack.pop_all()

    def room(self) -> int:
        now = time.monotonic()
        if now - self._checked >= CHECK_SECONDS:
            with self._explaining():
                self._threads, self._checked = sum(self._client.nthreads().values()), now
        if self._threads:
            self._staffed = now
        elif now - self._staffed > WORKERS_SECONDS:
            raise Error(
                f"The cluster at {self._address} has had no workers for {WORKERS_SECONDS} s. "
                f"Start one with: {python_command()} -m dask worker {self._address}"
            )
        return AHEAD * max(self._threads, 1)  # an adaptive cluster grows only once it has work

    def submit(self, name: str, inputs: Mapping[str, Value]) -> Future[Judgement]:
        future: Future[Judgement] = Future()

        def pass_on(sent: Any) -> None:
            try:
                future.set_result(self._result(name, sent))
            except Error as error:
                future.set_exception(error)
            self._sent.discard(sent)

        task = partial(judge_on_worker, self._name, Parcel.of(name, inputs))
        with self._explaining():
            sent = self._client.submit(task, pure=False)
            self._sent.add(sent)
            sent.add_done_callback(pass_on)
        return future

    def close(self) -> None:
        self._held.close()

    def _connect(self) -> _Client:
        """Dask's timeout doesn't cover a server that accepts and then says nothing."""
        connected: Future[_Client] = Future()

        def connect() -> None:
            try:
                client = _Client(self._address, timeout=CONNECT_SECONDS, set_as_default=False)
                connected.set_result(client)
            except Exception as error:
                connected.set_exception(error)

        threading.Thread(target=connect, daemon=True).start()
        try:
            return connected.result(2 * CONNECT_SECONDS)
        except Exception as error:
            why = f" ({error})" if isinstance(error, ValueError) else ""
            raise Error(
                f"No Dask scheduler answers at '{self._address}'{why}. "
                "Give the address that 'dask scheduler' printed, such as tcp://HOST:8786."
            ) from error

    def _result(self, name: str, sent: Any) -> Judgement:
        with self._explaining():
            try:
                judgement: Judgement = sent.result()
            except KilledWorker:
                return Judgement.failed(name, "Every worker that was given it died.")
        return judgement

    def _leave(self) -> None:
        with contextlib.suppress(Exception):  # the scheduler may be what has failed
            if self._client.status == "running":
                self._client.cancel(list(self._sent))
                self._client.unregister_worker_plugin(self._name)
        with contextlib.suppress(Exception):
            self._client.close()

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except Exception as error:
            if self._client.status != "running" or isinstance(error, OSError | CancelledError):
                raise Error(
                    f"The connection to the cluster at {self._address} was lost."
                ) from error
            what = f"{type(error).__name__}: {str(error).rstrip('.')}"
            raise Error(f"The cluster at {self._address} failed with {what}. {_NEEDS}") from error


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs a traceback for what is then raised, and reported, anyway."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="distributed")
            yield
    finally:
        logging.disable(level)
