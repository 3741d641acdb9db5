"""The pinned tensor. It is kept as it was, so it can be set beside itself after an edit."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

from onnxstep.execution import Scenario
from onnxstep.tensors import Tensor, Value
from onnxstep_app.web.page import Page
from onnxstep_app.web.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Pin:
    address: str
    value: Value
    real: Tensor | None  # if it is quantised
    model_id: str
    scenario: Scenario

    def is_of(self, page: Page, address: str) -> bool:
        """Say whether an address still means the value that was pinned."""
        return address == self.address and page.run.scenario is self.scenario


_pins: WeakKeyDictionary[Workspace, Pin] = WeakKeyDictionary()


def pinned(page: Page) -> Pin | None:
    pin = _pins.get(page.workspace)
    if pin and pin.model_id != page.workspace.model_id:
        unpin(page)  # it may be a view of the old model's file
    return _pins.get(page.workspace)


def pin(page: Page, address: str, value: Value, real: Tensor | None) -> None:
    scenario = page.run.scenario
    _pins[page.workspace] = Pin(address, value, real, page.workspace.model_id, scenario)


def unpin(page: Page) -> None:
    _pins.pop(page.workspace, None)
