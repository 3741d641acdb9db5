"""How another part of the page adds to the inspector.

All hooks are called after every step, so they must be quick.
"""

from collections.abc import Callable
from dataclasses import dataclass

from dash.development.base_component import Component

from onnxstep.tensors import Tensor, Value
from onnxstep_app.web.page import Page, Selection


@dataclass(frozen=True, eq=False)
class Other:
    """A value to set beside the inspected one: a pinned tensor, or another runtime's."""

    label: str
    value: Value  # give the same object each time: what is worked out is kept by its identity
    own_label: str = "This"  # what to call the inspected one beside it
    real: Tensor | None = None  # what it stands for, if it is quantised
    mask: Tensor | None = None  # where a difference counts; it broadcasts to the value


# Each is given the selection and the inspected tensor's name in its graph.
OtherSide = Callable[[Page, Selection, str], Other | None]
Section = Callable[[Page, Selection, str], Component | None]

OTHER_SIDES: list[OtherSide] = []
SUMMARIES: list[Section] = []
SECTIONS: list[Section] = []


def other_side(function: OtherSide) -> OtherSide:
    """Supply the other side of the side-by-side view. A tensor that the user pinned comes first."""
    OTHER_SIDES.append(function)
    return function


def summary(function: Section) -> Section:
    """Add a line or two above the pictures, which shrink to make room."""
    SUMMARIES.append(function)
    return function


def section(function: Section) -> Section:
    """Add a section under the pictures."""
    SECTIONS.append(function)
    return function
