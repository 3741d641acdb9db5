"""Writes a case in ONNX's test layout, and runs what was written."""

import json
import re
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from onnx import OptionalProto, numpy_helper

from onnxstep.atomic import check_target, delete, replacing
from onnxstep.comparison.reproducers.assembly import OWN_RUNTIME, runners, script_text
from onnxstep.comparison.reproducers.standalone import standalone
from onnxstep.comparison.tolerance import Grade, Tolerance
from onnxstep.errors import Error
from onnxstep.execution.machine import execute
from onnxstep.execution.scenario import Scenario
from onnxstep.experiments.cutting import Piece
from onnxstep.model.loader import load
from onnxstep.model.saving import save
from onnxstep.runtimes.runtime import DEFAULT_SECONDS
from onnxstep.runtimes.settings import Settings
from onnxstep.temporary import draft_in, is_temporary
from onnxstep.tensors import metrics, proto
from onnxstep.tensors.files.protobuf import read_protobuf
from onnxstep.tensors.values import Value

SCRIPT, DATA = "reproduce.py", "test_data_set_0"
LINES_SHOWN, LINE_LENGTH = 4, 200
_STATUSES = {0: "agrees", 1: "differs", 2: "refused"}
_OURS = re.compile(
    rf"case\.json|{SCRIPT}|{OWN_RUNTIME}|(their_)?(model\.onnx(\.data\d*)?|(in|out)put_\d+\.pb)"
)


@dataclass
class Case:
    piece: Piece
    about: str
    expected: Mapping[str, Value]  # empty if we can't run it
    theirs: Mapping[str, Value] = field(default_factory=dict)
    their_piece: Piece | None = None  # of a second model
    is_comparable: bool = False  # its outputs are `theirs` just as they come
    settings: Settings | None = None  # of the runtime that goes wrong
    tolerance: Tolerance = field(default_factory=Tolerance)
    grades: Mapping[str, Grade] = field(default_factory=dict)


def check_folder(folder: Path) -> None:
    """Refuse a folder in which anything but an earlier case could be overwritten."""
    try:
        is_free = not folder.exists() or all(map(is_temporary, folder.iterdir()))
    except OSError as error:
        raise Error(f"Can't use '{folder}' as a folder: {error.strerror}.") from error
    if not is_free and not all((folder / name).is_file() for name in ("case.json", SCRIPT)):
        raise Error(f"'{folder}' already holds other files. Name a new or an empty folder.")
    for path in [folder / SCRIPT, *_case_files(folder)]:
        check_target(path)


def write_case(case: Case, folder: Path) -> None:
    """Write a draft and check that first, so that a failure loses nothing."""
    check_folder(folder)
    try:
        with draft_in(folder) as draft:
            _write(case, draft)
            _check(case, draft)
            drafts = {folder / new.relative_to(draft): new for new in _case_files(draft)}
            for old in _case_files(folder):
                if old not in drafts or old.is_symlink():  # what a link leads to isn't ours
                    delete(old)
            for target, new in drafts.items():
                with replacing(target) as temporary:
                    new.replace(temporary)
    except OSError as error:
        raise Error(f"Can't write to '{folder}': {error.strerror or error}.") from error


def _case_files(folder: Path) -> list[Path]:
    return [x for x in [*folder.glob("*"), *folder.glob(f"{DATA}/*")] if _OURS.fullmatch(x.name)]


def run_script(folder: Path, seconds: float | None = None) -> tuple[str, str]:
    """Return how the script ended, as "differs" or a runtime's failure say, and its words."""
    command = [sys.executable, "-P", str(folder.absolute() / SCRIPT)]
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=(seconds or DEFAULT_SECONDS) + DEFAULT_SECONDS,  # the latter for its imports
        )
    except subprocess.TimeoutExpired:
        return "hung", "it didn't end in time"
    if done.returncode not in _STATUSES:
        return "crashed", f"its process ended with status {done.returncode}"
    if "Traceback" in done.stderr:
        return "broken", done.stderr.strip().splitlines()[-1]
    return _STATUSES[done.returncode], _shortened(done.stdout)


def _shortened(output: str) -> str:
    """The last line stays, since it may explain the others."""
    lines = [line for line in output.splitlines() if line.strip()]
    if len(lines) > LINES_SHOWN:
        lines[LINES_SHOWN - 1 : -1] = ["…"]
    return "; ".join(line[:LINE_LENGTH] + "…" * (len(line) > LINE_LENGTH) for line in lines)


def _write(case: Case, folder: Path) -> None:
    (folder / DATA).mkdir(parents=True)
    save(case.piece.model, folder / "model.onnx")
    sets = {"input": case.piece.inputs, "output": case.expected, "their_output": case.theirs}
    if case.their_piece:
        save(case.their_piece.model, folder / "their_model.onnx")
        sets["their_input"] = case.their_piece.inputs
    for prefix, values in sets.items():
        for index, (name, value) in enumerate(values.items()):
            data = _message(name, value).SerializeToString()
            (folder / DATA / f"{prefix}_{index}.pb").write_bytes(data)
    # Names go here, as data, and never into the script.
    (folder / "case.json").write_text(json.dumps(_description(case), indent=2) + "\n")
    (folder / SCRIPT).write_text(script_text(runners(case.settings)), "utf-8")
    if case.settings and (function := case.settings.adapter.function):
        (folder / OWN_RUNTIME).write_text(standalone(function), "utf-8")


def _description(case: Case) -> dict[str, Any]:
    settings, theirs, runner = case.settings, case.their_piece, runners(case.settings)[0]
    return {
        "about": case.about,
        "runtime": settings and settings.runtime,
        **runner.options,
        "top_level": replace(runner, level=runner.level and "all").options["level"],
        "inputs": _inputs(case.piece),
        "their_inputs": _inputs(theirs) if theirs else None,
        "runs_their_model": case.is_comparable,
        "outputs": [
            {"name": name, "kind": _kind(value), **_bounds(case, name)}
            for name, value in case.expected.items()
        ],
        "saved": [_kind(value) for value in case.theirs.values()],
    }


def _inputs(piece: Piece) -> list[dict[str, str]]:
    return [{"name": name, "kind": _kind(value)} for name, value in piece.inputs.items()]


def _bounds(case: Case, name: str) -> dict[str, float | None]:
    value, grade = case.expected[name], case.grades.get(name, Grade())
    for a, _ in (metrics.tensor_pairs(value, value) or [])[:1]:
        rtol, atol = case.tolerance.bounds(a, a, grade)
        l2 = grade.rtol(a, a) if case.tolerance.is_default else None
        return {"rtol": float(rtol), "atol": float(atol), "l2": l2}
    return {"rtol": 0.0, "atol": 0.0, "l2": None}


def _kind(value: Value) -> str:
    if isinstance(value, list | dict):
        return "sequence" if isinstance(value, list) else "map"
    return "optional" if value is None else "tensor"


def _message(name: str, value: Value) -> Any:
    if isinstance(value, list):
        return numpy_helper.from_list([_plain(item) for item in value], name)
    if isinstance(value, dict):
        return numpy_helper.from_dict(_plain(value), name)
    return OptionalProto(name=name) if value is None else proto.from_array(value, name)


def _plain(value: Value) -> Value:
    return {k: np.asarray(x) for k, x in value.items()} if isinstance(value, dict) else value


def _check(case: Case, folder: Path) -> None:
    """Run the files themselves, since they are what someone else will get."""

    def read(prefix: str, values: Mapping[str, Value]) -> dict[str, Value]:
        paths = (folder / DATA / f"{prefix}_{index}.pb" for index in range(len(values)))
        pairs = zip(values.items(), paths, strict=True)
        return {name: read_protobuf(path, _kind(value)) for (name, value), path in pairs}

    if case.expected:
        inputs = read("input", case.piece.inputs)
        got = execute(load(folder / "model.onnx"), Scenario(inputs))
        for name, value in read("output", case.expected).items():
            if not Tolerance().allows(value, got[name], None, Grade()):
                raise Error(f"The model that was cut out gives another '{name}' once it is saved.")
