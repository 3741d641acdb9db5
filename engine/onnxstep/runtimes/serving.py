"""A child process's end of the talk: a job on each line of its input, and a line in answer."""

import json
import os
import queue
import sys
import threading
from collections.abc import Callable
from typing import IO, Any

Job = dict[str, Any]
Answer = dict[str, Any]

LOADED = "loaded\n"  # a line before the answer, at which the time limit for building ends
_answers: list[IO[str]] = []


def serve(prepare: Callable[[], Callable[[Job], Answer]]) -> None:
    """Say how `prepare` went, and then answer jobs with the function that it returned."""
    # Whatever else is printed goes to the log, where it can't pass for an answer.
    _answers.append(answers := os.fdopen(os.dup(1), "w"))
    os.dup2(2, 1)
    try:
        respond = prepare()
    except Exception as error:
        print(json.dumps({"unavailable": str(error)}), file=answers, flush=True)
        return
    jobs: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_read_jobs, args=(jobs,), daemon=True).start()
    answer: Answer = {}
    while True:
        print(json.dumps(answer), file=answers, flush=True)
        answer = respond(json.loads(jobs.get()))


def say_loaded() -> None:
    print(end=LOADED, file=_answers[0], flush=True)


def _read_jobs(jobs: queue.SimpleQueue[str]) -> None:
    for line in sys.stdin:
        jobs.put(line)
    os._exit(0)  # the parent has gone, so don't outlive it inside a model that hangs
