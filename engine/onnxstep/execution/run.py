"""A run that can be read at any point that it has passed, recomputing what was dropped."""

from __future__ import annotations

from array import array

from onnxstep.errors import Error
from onnxstep.execution.address import Address, Call, Hop, Order, locate_tensor
from onnxstep.execution.frames import Frame
from onnxstep.execution.history import History
from onnxstep.execution.machine import Machine
from onnxstep.execution.scenario import Scenario, edited_weight
from onnxstep.execution.store import Store
from onnxstep.model.graph import Model
from onnxstep.ops.invoke import Outputs
from onnxstep.tensors.constants import PREPARED_SHARE
from onnxstep.tensors.memory import free_memory
from onnxstep.tensors.sizes import parse_size
from onnxstep.tensors.statistics import peak
from onnxstep.tensors.values import Value

DEFAULT_SHARE = 0.4  # of the free memory
LENT_SHARE = 0.5  # of a budget, that other work may have
SURE_ROOM = (1 - LENT_SHARE) * (1 - PREPARED_SHARE)
CHECKPOINT_TICKS = 64
CHECKPOINTS_PER_BUDGET = 32

_UNMEASURED = -1.0


def memory_budget(memory: str | float | None) -> int:
    return int(free_memory() * DEFAULT_SHARE) if memory is None else parse_size(memory)


class Run:
    """A model under one scenario. It goes only as far as it is asked to, and isn't thread-safe."""

    def __init__(
        self, model: Model, scenario: Scenario, budget: int, root: Call | None = None
    ) -> None:
        self.model, self.scenario = model, scenario
        self.history = History()
        self.store = Store(budget)
        self._machine = Machine(model, scenario, root)
        self.root = self._machine.call
        self._start = self._machine.frame.copy()
        self._position: int | None = 0  # the machine's; None while it is not to be trusted
        self._restored = True  # the machine has done no tick since it was given its frame
        self._checkpointed = 0
        self._bytes_since_checkpoint = 0
        self._peaks = array("d")

    def fork(self, scenario: Scenario, tick: int) -> Run:
        """Return the run of a scenario that first differs from this one at a tick."""
        run = Run(self.model, scenario, self.store.budget, self.root)
        run.history, run.store = self.history.before(tick), self.store.before(tick)
        run._peaks = self._peaks[:tick]
        return run

    def lend_memory(self) -> int:
        """Make room for other work. Returns the budget of one piece of it, as two may be held."""
        self.store.share, end = 1 - LENT_SHARE, len(self.history)
        self.store.trim(self._position or end, end, self.history.work)
        return int(self.store.budget * LENT_SHARE / 2)

    @property
    def machine(self) -> Machine:
        """It describes the tick that `extend` has just done, until a value is read."""
        return self._machine

    def call_at(self, position: int) -> Call:
        return self.history.calls[position - 1] if position else self.root

    def steps_passed(self, position: int) -> int:
        """Return how many of the innermost graph's steps are done at a position."""
        history, tick = self.history, position - 1
        return history.steps[tick].position + 1 if position and not history.entered[tick] else 0

    def upcoming(self, position: int) -> Address | None:
        """Return the node that starts at a position. There is none at the end of a graph."""
        call, passed = self.call_at(position), self.steps_passed(position)
        return Address(call, call.graph.steps[passed]) if passed < len(call.graph.steps) else None

    def is_end(self, position: int) -> bool:
        return self.call_at(position).depth == self.root.depth and not self.upcoming(position)

    def extend(self) -> bool:
        """Do the first tick that has never been done. Returns False if the run has ended."""
        machine, history = self._machine, self.history
        tick = len(history.entered)
        if self._position != tick:
            self._move_to(tick)
        if machine.finished:
            return False
        self._position = None  # Ctrl-C can land anywhere
        machine.advance()
        history.append(machine)
        self._keep(tick, tick + 1)
        return True

    def finish(self) -> None:
        while self.extend():
            pass

    def has_passed(self, order: Order) -> bool:
        return bool(self.history) and self.history.order(len(self.history) - 1) >= order

    def extend_to(self, order: Order) -> int:
        """Go on until an event has happened or been passed over. Returns the position after it."""
        history = self.history
        while order and not self.has_passed(order) and self.extend():
            pass
        return min(history.first_from(order) + 1, len(history)) if order else 0

    def made(self, tick: int) -> Outputs:
        """Return the outputs of the node that a tick completed, or the inputs of its new graph."""
        outputs = self.store.results.get(tick)
        if outputs is None:
            if self._position != tick + 1 or self._restored:
                self._move_to(tick)
                self._replay(tick, tick + 1)
            outputs = self._machine.made
        return outputs

    def peak(self, tick: int) -> float:
        """Return the largest magnitude that a tick made: NaN or Inf if it made one."""
        self._peaks.extend([_UNMEASURED] * (tick + 1 - len(self._peaks)))
        if self._peaks[tick] == _UNMEASURED:
            self._peaks[tick] = peak(list(self.made(tick)))
        return self._peaks[tick]

    def known_peak(self, tick: int) -> float | None:
        """Return `peak` only if it has been measured already."""
        known = self._peaks[tick] if tick < len(self._peaks) else _UNMEASURED
        return None if known == _UNMEASURED else known

    def holder(self, call: Call, name: str) -> Call | None:
        """Return the call whose graph defines a name that is read in `call`."""
        visible = (each for each in call.outwards() if each.depth >= self.root.depth)
        return next((each for each in visible if each.graph.defines(name)), None)

    def made_at(self, call: Call, name: str) -> Order:
        """Return the order of the event that gives a value to a name of `call`'s own graph."""
        producer = call.graph.producers.get(name)
        return Address(call, producer).order if producer else call.order

    def value(self, call: Call, name: str, position: int | None = None) -> Value:
        """Return a value that `call` can see, provided that it was made before `position`."""
        holder = self.holder(call, name)
        if holder is None:
            raise Error(f"No node produces '{name}'.")
        graph, producer = holder.graph, holder.graph.producers.get(name)
        if producer is None and holder.depth == self.root.depth:
            return self._start.values[name]
        if producer is None and name not in graph.inputs:
            return self._inner_weight(holder, name)
        tick = self.history.find(self.made_at(holder, name))
        if tick is None or (position is not None and tick >= position):
            maker = f": node '{Address(holder, producer)}' has not run" if producer else ""
            raise Error(f"'{name}' has no value yet{maker}.")
        if tick not in self.store.results and (frame := self._frame_holding(holder, name, tick)):
            return frame.values[name]
        return self.made(tick)[(producer.outputs if producer else graph.inputs).index(name)]

    def resolve(self, call: Call, text: str, position: int) -> tuple[Call, str]:
        """Return the call and name that a tensor's name or address means, as seen from `call`."""
        for name in (text, text.removeprefix(call.prefix())):
            if holder := self.holder(call, name):
                return holder, name
        if self.is_end(position) and (last := self.call_at(max(position - 1, 0))).is_model:
            return self.resolve(last, text, position - 1)
        location = locate_tensor(self.model, text)
        if holder := self.follow(location.hops, position):
            return holder, location.name
        raise Error(f"'{location}' has no value yet: that graph has not been entered.")

    def read(self, call: Call, text: str, position: int) -> Value:
        return self.value(*self.resolve(call, text, position), position)

    def follow(self, hops: tuple[Hop, ...], position: int) -> Call | None:
        """Return the call that a way leads to: the latest before `position`, where it is open."""
        call: Call | None = None if self.root.parent else self.root
        for hop in hops:
            call = call and self._inner_call(call, hop, position)
        return call

    def _inner_call(self, outer: Call, hop: Hop, position: int) -> Call | None:
        history, done = self.history, Address(outer, hop.node).order
        if hop.iteration is None:
            latest = self.call_at(min(history.first_from(done), position))
            inside = (each for each in latest.outwards() if each.order[:-1] == done[:-1])
            turns = range(next((each.turn for each in inside), -1), -1, -1)
        else:
            turns = range(hop.iteration, hop.iteration + 1)
        for turn in turns:
            tick = history.find((*done[:-1], turn))
            if tick is not None and tick < position and history.calls[tick].name == hop.name:
                return history.calls[tick]
        return None

    def _inner_weight(self, call: Call, name: str) -> Value:
        key = (call.prefix(iterations=False), name)
        edits = [edit for edit in self.scenario.edits if (edit.prefix, edit.name) == key]
        return edited_weight(call.graph.weights[name], edits)

    def _frame_holding(self, call: Call, name: str, tick: int) -> Frame | None:
        """Look for a dropped result where it may still be live, to spare a replay."""
        states = [self._machine.frame] if self._position is not None else []
        if later := self.store.checkpoint_after(tick):
            states.append(later[1])
        frames = (frame for state in states for frame in state.outwards())
        order = call.order
        return next((f for f in frames if name in f.values and f.call.order == order), None)

    def _move_to(self, target: int) -> None:
        self.model.check_unchanged()
        start, frame = self.store.checkpoint_before(target) or (0, self._start)
        if self._position is not None and start <= self._position <= target:
            start = self._position
        else:
            if self._position is not None and self._position == len(self.history):
                self.store.add_checkpoint(self._position, self._machine.frame.copy())
            self._machine.frame = frame.copy()
            if frame.call.is_model and not frame.position:
                self.store.begin_call(start, frame)
            self._position, self._restored = start, True
            self._checkpointed, self._bytes_since_checkpoint = start, 0
        for tick in range(start, target):
            self._replay(tick, target)

    def _replay(self, tick: int, focus: int) -> None:
        self._position = None
        self._machine.advance(None if self.history.entered[tick] else self.store.results.get(tick))
        self._keep(tick, focus)

    def _keep(self, tick: int, focus: int) -> None:
        store, frame, position = self.store, self._machine.frame, tick + 1
        if self._machine.entered and frame.call.is_model:
            store.begin_call(position, frame.copy())
            self._checkpointed, self._bytes_since_checkpoint = position, 0
        held = store.at_most
        store.add_results(tick, self._machine.made)
        self._bytes_since_checkpoint += store.at_most - held
        # Copying a frame costs its length, so a graph with many live values is copied less often.
        ticks = position - self._checkpointed
        if (ticks >= CHECKPOINT_TICKS and ticks >= len(frame.values)) or (
            self._bytes_since_checkpoint * CHECKPOINTS_PER_BUDGET > store.budget
        ):
            store.add_checkpoint(position, frame.copy())
            self._checkpointed, self._bytes_since_checkpoint = position, 0
        if store.at_most > store.budget * SURE_ROOM and store.at_most > store.room:
            store.trim(focus, position, self.history.work)
        self._position, self._restored = position, False
