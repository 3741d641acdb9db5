"""The errors that users see. Each message names the cause and, where there is one, a next step."""

import difflib
from collections.abc import Iterable


class Error(Exception):
    """The base of every error that onnxstep raises."""


class ModelError(Error):
    """A model, or one of its weights, can't be read."""


class ModelChangedError(ModelError):
    """A model's file changed on disk after it was opened."""


class InputError(Error):
    """An input can't be read, or doesn't fit the model."""


class KernelError(Error):
    """An operator can't work on what it was given. The executor adds the node and its inputs."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean ...?" for a mistyped name, or nothing if no name is near."""
    names = list(known)
    near = [each for each in names if each.endswith(f"/{name}")][:1]
    near = near or difflib.get_close_matches(name, names, n=1)
    return f" Did you mean '{near[0]}'?" if near else ""
