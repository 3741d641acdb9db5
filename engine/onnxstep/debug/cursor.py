"""A place in a run, and the two loops that move it. Every command is a way to end one of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from onnxstep.debug.breakpoints import Trigger
from onnxstep.debug.stop import Reason, Stop
from onnxstep.errors import Error, ModelError
from onnxstep.execution.address import Address, Call
from onnxstep.execution.failures import NodeError
from onnxstep.execution.machine import check_outputs_exist
from onnxstep.execution.run import Run
from onnxstep.model.bodies import bodies_of, schema_body
from onnxstep.model.program import Program
from onnxstep.ops.registry import find_kernel
from onnxstep.tensors.values import Value


@dataclass
class Motion:
    """What ends a move."""

    paused: Callable[[], bool]
    triggers: Sequence[Trigger] = ()
    arrived: Callable[[int], bool] | None = None  # asked of each tick that completes a node
    deeper_than: int = -1  # breakpoints on places count only in calls deeper than this
    at_breakpoint: bool = False  # the move starts where one has just stopped it


class Cursor:
    def __init__(self, run: Run, position: int = 0, outer: Cursor | None = None) -> None:
        self.run, self.position = run, position
        self.outer = outer  # set in a side view: the cursor that waits before the viewed node

    @property
    def call(self) -> Call:
        return self.run.call_at(self.position)

    @property
    def upcoming(self) -> Address | None:
        return self.run.upcoming(self.position)

    @property
    def main(self) -> Cursor:
        return self.outer.main if self.outer else self

    @property
    def step(self) -> int:
        main = self.main
        return main.run.history.steps_done[main.position]

    @property
    def floor(self) -> int:
        """The depth of the user's main graph, which a program calls."""
        return int(isinstance(self.run.model, Program))

    def last_tick(self, position: int | None = None, depth: float = float("inf")) -> int | None:
        """Return the latest tick before a position that completed a node at most so deep."""
        history = self.run.history
        ticks = reversed(range(self.position if position is None else position))
        depth = max(depth, self.floor)
        return next(
            (t for t in ticks if history.is_step(t) and history.calls[t].depth <= depth), None
        )

    def seeing(self, text: str) -> Cursor:
        """Return the cursor whose run holds a tensor. A side view sees the run around it too."""
        if self.outer and not self.run.holder(self.call, text.removeprefix(self.call.prefix())):
            return self.outer.seeing(text)
        return self

    def read(self, text: str) -> Value:
        cursor = self.seeing(text)
        return cursor.run.read(cursor.call, text, cursor.position)

    def stop(self, reason: Reason, address: Address | None = None, before: bool = False) -> Stop:
        return Stop(reason, self.step, address and address.node, address and str(address), before)

    def stop_after(self, reason: Reason = "step") -> Stop:
        """Describe the position by the node that led to it."""
        if not self.position:
            return self.stop("start" if reason == "step" else reason)
        if self.run.history.entered[self.position - 1] and self.upcoming:
            return self.stop(reason, self.upcoming, before=True)
        return self.stop(reason, self.run.history.address(self.position - 1))

    def failure(self, error: Error) -> Stop:
        address = error.address if isinstance(error, NodeError) else None
        return replace(self.stop("error", address, before=True), error=error)

    def forward(self, motion: Motion) -> Stop:
        run, history = self.run, self.run.history
        before, after = _split(motion.triggers) if motion.triggers else ([], [])
        skip = self.position if motion.at_breakpoint else None
        while True:
            tick = self.position
            if before and tick != skip and (stop := self._break_before(before, motion.deeper_than)):
                return stop
            try:
                if tick == len(history.entered) and not run.extend():
                    return self._end()
            except NodeError as error:
                return self.failure(error)
            self.position = tick + 1
            if history.is_step(tick):
                if motion.arrived and motion.arrived(tick):
                    return self.stop_after()
                if after and (stop := self._break_after(after)):
                    return stop
            if motion.paused():
                return self.stop_after("paused")

    def backward(self, motion: Motion) -> Stop:
        """Go back to the last place where going forward would have stopped."""
        before, after = _split(motion.triggers)
        if motion.at_breakpoint and after and (stop := self._break_after(after)):
            return stop
        while self.position:
            self.position -= 1
            if before and (stop := self._break_before(before)):
                return stop
            if after and (stop := self._break_after(after)):
                return stop
            if motion.paused():
                return self.stop_after("paused")
        return self.stop("start")

    def step_back(self) -> None:
        """Undo one node of this call, or of one around it."""
        depth = self.call.depth
        undone = self.last_tick(depth=depth)
        if undone is not None:
            depth = self.run.history.calls[undone].depth
            undone = self.last_tick(self.run.history.first_tick(undone), depth)
        self.position = 0 if undone is None else undone + 1

    def side_view(self) -> Cursor | None:
        """Open ONNX's definition of the next node, if it has one but runs through a kernel.

        The view is a run of its own, since the two may round differently.
        """
        if self.upcoming is None:
            return None
        (call, node), model = self.upcoming, self.run.model
        if (
            node.fault
            or bodies_of(model, node)
            or not find_kernel(node.domain, node.op, node.opset)
        ):
            return None
        try:
            inputs = [self.run.value(call, name) if name else None for name in node.inputs]
        except Error:
            return None  # running the node will say what is wrong
        body = schema_body(node, inputs)
        if body is None or not body.steps:
            return None
        root = Call(body, call, call.graph.positions[node], node.op, depth=call.depth + 1)
        values = dict.fromkeys(body.inputs) | dict(zip(body.inputs, inputs, strict=False))
        scenario = replace(self.run.scenario, inputs=values, edits=())
        return Cursor(Run(model, scenario, self.run.store.budget // 4, root), outer=self)

    def _end(self) -> Stop:
        try:
            check_outputs_exist(self.call.graph)
        except ModelError as error:
            return self.failure(error)
        return self.stop("end")

    def _break_before(self, triggers: list[Trigger], deeper_than: int = -1) -> Stop | None:
        address = self.upcoming
        if address is None or address.call.depth <= max(deeper_than, self.floor - 1):
            return None
        hit = [trigger for trigger in triggers if trigger.is_at(address)]
        return self._break(hit, address, self.position) if hit else None

    def _break_after(self, triggers: list[Trigger]) -> Stop | None:
        tick, history = self.position - 1, self.run.history
        if tick < 0 or not history.is_step(tick):
            return None
        address = history.address(tick)
        hit = [t for t in triggers if t.is_at(address) and t.holds(self.run, tick, address)]
        return self._break(hit, address, tick) if hit else None

    def _break(self, hit: list[Trigger], address: Address, tick: int) -> Stop:
        for trigger in hit:
            trigger.breakpoint.hit_ticks.add(tick)
        stop = self.stop("breakpoint", address, before=tick == self.position)
        return replace(stop, breakpoint=hit[0].breakpoint, note=hit[0].breakpoint.problem or "")


def _split(triggers: Sequence[Trigger]) -> tuple[list[Trigger], list[Trigger]]:
    enabled = [trigger for trigger in triggers if trigger.breakpoint.enabled]
    return [t for t in enabled if not t.after], [t for t in enabled if t.after]
