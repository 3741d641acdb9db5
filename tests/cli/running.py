"""Runs the command line, in this process or in one of its own."""

import json
import os
import subprocess
import sys
from typing import NamedTuple

import pytest

from onnxstep_app.cli import main

COMMAND = [sys.executable, "-m", "onnxstep_app"]


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda word: pytest.fail(f"{word} in JSON"))


def call(capsys, *words):
    status = main([str(word) for word in words])
    return Result(status, *capsys.readouterr())


def spawn(*words, environment=(), **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    done = subprocess.run(
        [*COMMAND, *words], env={**os.environ, **dict(environment)}, text=True, **options
    )
    return Result(done.returncode, done.stdout, done.stderr)
