"""What the user asked to compare with."""

import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from onnxstep.inputs import Samples
from onnxstep_app.web.judging import Judged
from onnxstep_app.web.page import Page
from onnxstep_app.web.workspace import Workspace

# Besides these, a request is against a runtime or a precision, named as for `--against`.
FILE, INPUTS, UNEDITED = "file", "inputs", "unedited"
GIVEN = "given"  # by `show`. Only the user's code can make it again.


@dataclass(frozen=True)
class Request:
    against: str
    path: Path | None = None  # of the file, or of the other inputs
    mapping: Path | None = None
    on: str | None = None  # the runtime of a second model
    provider: str | None = None
    runtime_options: tuple[str, ...] = ()
    mask: str | None = None
    rtol: float | None = None
    atol: float | None = None
    timeout: float | None = None
    judged: Judged = field(default_factory=Judged)
    name: str = ""  # of the other side of a given comparison
    # Two requests are equal if they would judge the same inputs alike, so these don't count.
    samples: Samples | None = field(default=None, compare=False)  # to sweep over
    sample: str = field(default="", compare=False)  # of a sweep, which the run's inputs are
    id: str = field(init=False, compare=False, default_factory=lambda: secrets.token_hex(4))

    @property
    def label(self) -> str:
        if self.against == UNEDITED:
            return "this run without its edits"
        if self.against == GIVEN:
            return self.name
        name = (self.path.name or str(self.path)) if self.path else self.against
        return name + f" on {self.on}" * bool(self.on)

    @property
    def options(self) -> dict[str, Any]:
        """As `compare` and `Options` take them."""
        names = ("rtol", "atol", "mask", "mapping", "on", "provider", "runtime_options", "timeout")
        return {name: getattr(self, name) for name in names} | self.judged._asdict()


# Each is kept with its model's place, so that it outlasts a reload and new inputs.
_latest: WeakKeyDictionary[Workspace, tuple[object, Request]] = WeakKeyDictionary()


def last_request(page: Page) -> Request | None:
    about, request = _latest.get(page.workspace, (None, None))
    return request if about == _identity(page.workspace) else None


def remember(workspace: Workspace, request: Request) -> None:
    _latest[workspace] = _identity(workspace), request


def _identity(workspace: Workspace) -> object:
    return workspace.session.model.path or workspace.model_id
