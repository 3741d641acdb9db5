"""Where a command left the run, and why."""

from dataclasses import dataclass
from typing import Literal

from onnxstep.debug.breakpoints import Breakpoint
from onnxstep.display import Displayed
from onnxstep.errors import Error
from onnxstep.model.graph import Node
from onnxstep.wording import printable

Reason = Literal["step", "breakpoint", "error", "paused", "start", "end"]


@dataclass(slots=True, repr=False)  # not frozen, which would cost a quarter of a small step
class Stop(Displayed):
    reason: Reason
    step: int  # how many nodes have completed
    node: Node | None = None  # the one just run, about to break, or failed
    address: str | None = None  # of that node, such as `loop[3]/body/add`
    before: bool = False  # whether that node has yet to run
    breakpoint: Breakpoint | None = None
    error: Error | None = None
    note: str = ""

    @property
    def message(self) -> str:
        place = f"{'before' if self.before else 'after'} {self.address}"
        sentences = {
            "start": "At the start",
            "end": "Finished",
            "step": f"Stopped {place}",
            "paused": f"Paused {place}" if self.node else "Paused",
            "breakpoint": f"Stopped at breakpoint {place}"
            if self.breakpoint
            else f"Stopped {place}",
            "error": str(self.error),
        }
        sentence = sentences[self.reason]
        return f"{sentence}: {self.note}" if self.note else sentence

    def __repr__(self) -> str:
        return f"<Stop at step {self.step}: {printable(self.message)}>"
