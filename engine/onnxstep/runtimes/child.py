"""Starts, asks and ends a child process. It is started again after a crash or a hang."""

import contextlib
import json
import os
import queue
import re
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import psutil

from onnxstep.errors import Error
from onnxstep.runtimes.serving import LOADED

START_SECONDS = 120
BUILD_FACTOR = 20  # times the limit, for a job that `builds` an engine
POLL_SECONDS = 0.1
SLOWEST_CLOCK = 0.1
LOG_BYTES = 1 << 20
_BACKTRACE = re.compile(r"\d+: |at |thread |note: run with|stack backtrace", re.IGNORECASE)
_SENT_BY_OTHERS = ("SIGKILL", "SIGTERM")


class UnavailableError(Error):
    """The child can't do as it was asked, whatever the model and its inputs."""


class Child:
    """Runs a module of ours, so the user's script is never imported again and needs no guard."""

    def __init__(
        self,
        label: str,
        words: Sequence[str],
        log: Path,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """`words` are the name of a module that calls `serve`, and its arguments."""
        self._label, self._words, self._log = label, words, log
        self._environment = environment or {}
        self._process: subprocess.Popen[str] | None = None
        self._answers: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._is_ready = False
        self._log_start = 0
        self._sent: dict[str, Any] | None = None  # a job whose answer hasn't been asked for yet

    def start(self) -> subprocess.Popen[str]:
        """Start it without waiting, so that its imports overlap with our own run."""
        if self._process is None:
            paths = os.pathsep.join(each for each in sys.path if isinstance(each, str) and each)
            with self._log.open("ab") as log:
                self._process = process = subprocess.Popen(
                    [sys.executable, "-P", "-m", *self._words],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    text=True,
                    env={**os.environ, "PYTHONPATH": paths, **self._environment},
                )
            self._answers, self._is_ready = queue.SimpleQueue(), False
            self._end = weakref.finalize(self, _end, process)
            relay = (process.stdout, self._answers)
            threading.Thread(target=_relay, args=relay, daemon=True).start()
        return self._process

    def send(self, job: dict[str, Any]) -> None:
        """Let it begin a job, whose answer `ask` waits for later."""
        stdin = self.start().stdin
        self._sent, self._log_start = job, self._log.stat().st_size
        with contextlib.suppress(OSError):  # if it has died, waiting will say how
            print(json.dumps(job), file=stdin, flush=True)

    def ask(self, job: dict[str, Any], seconds: float, tick: Callable[[], None]) -> dict[str, Any]:
        """Return the answer, or {"crashed": why} or {"hung": why}. `tick` may cancel by raising."""
        try:
            answer = self._ask(job, seconds, tick)
            if answer.get("killed"):  # which says nothing about the job, unless it happens again
                answer = self._ask(job, seconds, tick)
        except BaseException:
            self.stop()
            raise
        if "unavailable" in answer:
            raise UnavailableError(f"{answer['unavailable'].rstrip('.')}.")
        return answer

    def log(self) -> str:
        """Return what it printed during the last job."""
        with self._log.open("rb") as stream:
            stream.seek(max(self._log_start, self._log.stat().st_size - LOG_BYTES))
            return stream.read().replace(b"\0", b"").decode(errors="replace")  # UTF-16 on Windows

    def stop(self) -> None:
        if self._process is not None:
            self._end()
            self._process = self._sent = None

    def _ask(self, job: dict[str, Any], seconds: float, tick: Callable[[], None]) -> dict[str, Any]:
        process = self.start()
        if not self._is_ready and (trouble := self._wait(process, START_SECONDS, tick)):
            self.stop()
            reason = trouble.get("crashed") or trouble.get("hung")
            return {"unavailable": f"{self._label} can't be started: {reason}", **trouble}
        if job is not self._sent:
            self.send(job)
        self._is_ready, self._sent = True, None
        return self._wait(process, seconds, tick, BUILD_FACTOR if job.get("builds") else 1)

    def _wait(
        self,
        process: subprocess.Popen[str],
        seconds: float,
        tick: Callable[[], None],
        factor: int = 1,
    ) -> dict[str, Any]:
        clock = _Clock(process.pid)
        while clock.read() < seconds * factor:
            try:
                line = self._answers.get(timeout=POLL_SECONDS)
            except queue.Empty:
                tick()
                continue
            if line == LOADED:
                return self._wait(process, seconds, tick)
            if line.endswith("\n"):
                return dict(json.loads(line))
            ending = _ending(process.wait())
            self.stop()
            lines = filter(None, map(str.strip, self.log().splitlines()))
            last = [each for each in lines if not _BACKTRACE.match(each)][-3:]
            return {
                "crashed": " ".join([f"its process {ending}.", *last]),
                "killed": ending.endswith(_SENT_BY_OTHERS),
            }
        self.stop()
        waited = f"{seconds * factor:.4g} s"
        return {"hung": f"it gave no answer in {waited}. If it is just slow, raise --timeout"}


class _Clock:
    """Runs slow while a process waits for a core, so that a busy machine isn't taken for a hang."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._elapsed, self._wall, self._cpu = 0.0, time.monotonic(), self._state()[0]

    def read(self) -> float:
        wall, (cpu, is_working) = time.monotonic(), self._state()
        passed = wall - self._wall
        # Some systems call every process running, so the clock never quite stops.
        worked = min(max(cpu - self._cpu, passed * SLOWEST_CLOCK), passed)
        self._elapsed += worked if is_working else passed
        self._wall, self._cpu = wall, cpu
        return self._elapsed

    def _state(self) -> tuple[float, bool]:
        try:
            process = psutil.Process(self._pid)
            return sum(process.cpu_times()[:2]), process.status() == psutil.STATUS_RUNNING
        except psutil.Error:
            return 0.0, False


def _relay(stream: IO[str], answers: queue.SimpleQueue[str]) -> None:
    with stream:
        for line in stream:
            answers.put(line)
    answers.put("")


def _end(process: subprocess.Popen[str]) -> None:
    process.kill()
    process.wait()
    if process.stdin is not None:
        with contextlib.suppress(OSError):
            process.stdin.close()


def _ending(status: int) -> str:
    with contextlib.suppress(ValueError):
        return f"was ended by {signal.Signals(-status).name}"
    return f"exited with status {status}"
