"""The models and sessions opened lately. The list is a convenience, so it never causes an error."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_config_path

from onnxstep.atomic import replacing
from onnxstep.errors import Error
from onnxstep.model import HubFile, is_hub_address

VERSION = 1
MOST_KEPT = 6


class Recent(NamedTuple):
    model: str  # an absolute path, or a Hub address
    inputs: str = ""


def recent_files() -> list[Recent]:
    """Return the newest first, without those that have gone."""
    return [each for each in _read() or [] if _exists(each.model)]


def last_change() -> int | None:
    try:
        return _file().stat().st_mtime_ns
    except (OSError, RuntimeError):
        return None


def remember(model: str | os.PathLike[str], inputs: Path | None = None) -> None:
    place = str(HubFile.parse(model) if is_hub_address(model) else Path(model).absolute())
    others = [each for each in recent_files() if each.model != place]
    _write([Recent(place, str(inputs.absolute()) if inputs else ""), *others][:MOST_KEPT])


def forget_all() -> None:
    _write([])


def _exists(place: str) -> bool:
    return is_hub_address(place) or os.path.isfile(place)  # noqa: PTH113 (Path's can raise)


def _file() -> Path:
    folder = os.environ.get("ONNXSTEP_CONFIG") or user_config_path("onnxstep", appauthor=False)
    return Path(folder, "recent.json")


def _read() -> list[Recent] | None:
    """Return None for a newer onnxstep's file, which is not ours to read or replace."""
    try:
        state = json.loads(_file().read_bytes())
        if state["version"] > VERSION:
            return None
        return [Recent(str(each["model"]), str(each["inputs"])) for each in state["files"]]
    except (OSError, ValueError, LookupError, TypeError, RuntimeError):
        return []


def _write(files: list[Recent]) -> None:
    if _read() is None:
        return
    state = {"version": VERSION, "files": [each._asdict() for each in files]}
    with suppress(Error, RuntimeError), replacing(_file()) as temporary:
        temporary.write_text(json.dumps(state, indent=1), encoding="utf-8")
