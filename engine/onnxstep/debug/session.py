"""The debugger: a cursor and breakpoints over a run."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any, Unpack

from onnxstep.debug import calls, persistence, saved
from onnxstep.debug.breakpoints import Breakpoint, Check, Condition, Trigger
from onnxstep.debug.cursor import Cursor, Motion
from onnxstep.debug.edits import key_of, make_edit
from onnxstep.debug.expressions import Expression
from onnxstep.debug.hosting import Host, moves, reads
from onnxstep.debug.origins import find_origin
from onnxstep.debug.reruns import carried, rerun, with_edit
from onnxstep.debug.stop import Stop
from onnxstep.debug.targets import is_behind, scope_end
from onnxstep.debug.watching import evaluate_at
from onnxstep.errors import Error
from onnxstep.execution.failures import NodeError
from onnxstep.execution.machine import check_outputs_exist
from onnxstep.execution.precision import Policy, as_policy
from onnxstep.execution.run import Run, memory_budget
from onnxstep.execution.scenario import MAX_ITERATIONS, Edit, Scenario
from onnxstep.inputs.feed import Feed
from onnxstep.inputs.resolve import InputSource
from onnxstep.model.graph import Model
from onnxstep.model.loader import ModelSource
from onnxstep.programs.opening import RunOptions, opened_and_fed
from onnxstep.programs.progress import call_end, calls_begun, script_for
from onnxstep.tensors.slices import spelt
from onnxstep.tensors.values import Value
from onnxstep.wording import printable

PROGRESS_SECONDS = 0.05


class Session:
    """Steps through a model in both directions. Every command returns a Stop.

    Only `pause` may be called from another thread, unless a page is showing the session.
    """

    def __init__(
        self,
        model: ModelSource,
        inputs: InputSource = None,
        *,
        seed: int = 0,
        precision: str | Policy | None = None,
        memory: str | int | None = None,
        dims: Mapping[str, int] | None = None,
        fill: bool = False,
        max_iterations: int = MAX_ITERATIONS,
        **options: Unpack[RunOptions],
    ) -> None:
        self.model, self._feed = opened_and_fed(model, inputs, options, dims, seed, fill)
        self.watches: list[str] = []
        scenario = Scenario(self._feed.values, seed, (), as_policy(precision), max_iterations)
        self._cursor = Cursor(Run(self.model, scenario, memory_budget(memory)))
        self._triggers: list[Trigger] = []
        self._host = Host()
        self._pause_asked = False
        self._progress_due = 0.0
        self.stop = self._cursor.stop("start")

    def __repr__(self) -> str:
        message = printable(self.stop.message)
        return f"<Session on {self.model.name!r} at step {self.stop.step}: {message}>"

    @moves
    def step(self) -> Stop:
        """Run one node, with any graphs that it calls."""
        return self._step_to_depth(self._cursor.call.depth)

    @moves
    def step_into(self) -> Stop:
        """Run the first node inside the next one, or the next one itself if it has no inside."""
        self.model.check_unchanged()
        self._cursor = self._cursor.side_view() or self._cursor
        return self._step_to_depth(1 << 30)

    @moves
    def step_out(self, scope: str | None = None) -> Stop:
        """Finish the node that we are inside, or a scope of the model such as "layer.3"."""
        if scope is not None:
            self._leave_side_views()
            history, end = self._cursor.run.history, scope_end(self._cursor, scope)
            return self._forward(self._motion(lambda tick: history.order(tick) >= end))
        depth = self._cursor.call.depth
        if self._cursor.call.is_model:
            return self.step_call()
        return self._step_to_depth(depth - 1) if depth else self.resume()

    @moves
    def resume(self) -> Stop:
        """Run until a breakpoint, an error or the end."""
        self._leave_side_views()
        return self._forward(self._motion())

    @moves
    def run_to(self, node: str) -> Stop:
        """Go to just before a node's next execution, or back to its last if there is no next."""
        self._leave_side_views()
        target = Trigger(self.model, Breakpoint(node=node))
        motion = self._motion()
        upcoming = self._cursor.upcoming
        if target.location and is_behind(self._cursor, target.location):
            stop = self._cursor.backward(Motion(motion.paused, [target]))
        elif upcoming and upcoming.call.innermost_iteration is None and target.is_at(upcoming):
            stop = self._cursor.stop("breakpoint", upcoming, before=True)
        else:
            stop = self._forward(replace(motion, triggers=[*motion.triggers, target]))
        is_there = stop.breakpoint is target.breakpoint
        return self._settle(replace(stop, breakpoint=None) if is_there else stop)

    @moves
    def step_back(self) -> Stop:
        cursor = self._cursor
        cursor.step_back()
        if cursor.outer and not cursor.position:
            self._cursor = cursor.outer
        return self._settle(self._cursor.stop_after())

    @moves
    def reverse(self) -> Stop:
        """Go back to the previous breakpoint, or to the start."""
        self._leave_side_views()
        return self._settle(self._cursor.backward(self._motion()))

    def restart(self) -> Stop:
        """Go back to the start. Breakpoints and edits stay."""
        return self.seek(0)

    @moves
    def seek(self, step: int) -> Stop:
        """Go to where so many nodes have completed, whatever breakpoints lie between."""
        self._leave_side_views()
        cursor, history = self._cursor, self._cursor.run.history
        cursor.position = min(history.position_of_step(step), len(history))
        if history.steps_done[cursor.position] >= step:
            return self._settle(cursor.stop_after())
        motion = self._motion(lambda tick: history.steps_done[tick + 1] >= step)
        return self._forward(replace(motion, triggers=()))

    @moves
    def seek_call(self, number: int) -> Stop:
        """Go to just after the last node of a call, whatever breakpoints lie between."""
        return self._to_call(number, replace(self._motion(), triggers=()))

    @moves
    def step_call(self) -> Stop:
        """Finish this call, or run the next one if it is finished."""
        self._leave_side_views()
        return self._to_call(calls.calls_done(self._cursor), self._motion())

    @moves
    def step_call_back(self) -> Stop:
        """Go to the end of the call before this one."""
        script_for(self.model, "Going back a call")
        return self.seek_call(number - 1) if (number := self.call) else self.restart()

    @property
    @reads
    def call(self) -> int | None:
        """The call that the run is in, if it has many."""
        return calls.current_call(self._cursor)

    @property
    @reads
    def generation(self) -> dict[str, Any]:
        """The `tokens` that were chosen up to here, and their `text`, for each text of a batch."""
        return calls.text_so_far(self._cursor)

    @moves
    def force_token(self, token: int | str, call: int | None = None, row: int = 0) -> Stop:
        """Make a call, by default this one, choose another token. It is an edit like any other."""
        number = (self.call or 0) if call is None else call
        edit = calls.forced_token(self._cursor.main.run, token, number, row)
        self._go_on_with(rerun(self._cursor.main.run, [*self.edits, edit]), edit)
        return self.seek_call(number)

    def pause(self) -> None:
        """Make the running command stop after its current node."""
        self._pause_asked = True

    @property
    @reads
    def stack(self) -> list[str]:
        """The calls that we are inside, outermost first, such as ["loop[3]/body"]."""
        calls = reversed(list(self._cursor.call.outwards()))
        return [call.prefix().removesuffix("/") for call in calls if call.parent]

    @reads
    def tensor(self, name: str) -> Value:
        """Return a value made so far, by name or by an address such as `loop[3]/body/sum`."""
        return self._cursor.read(name)

    @property
    def inputs(self) -> dict[str, Value]:
        """The inputs as they were given or generated, without any edits."""
        return dict(self._feed.values)

    @property
    @reads
    def outputs(self) -> dict[str, Value]:
        cursor = self._cursor.main
        if not cursor.run.is_end(cursor.position):
            raise Error("The run has not reached its end. Call resume() first.")
        check_outputs_exist(self.model.graph)
        return {name: cursor.read(name) for name in self.model.graph.outputs}

    @reads
    def evaluate(self, expression: str) -> Value:
        """Work out a watch. `x` is the first output of the node that ran last."""
        return evaluate_at(self._cursor, Expression(expression))

    @reads
    def evaluate_calls(self, expression: str) -> list[Value]:
        """Work out a watch at the end of each call up to here."""
        script_for(self.model, "A watch over calls")
        watch = Expression(expression)
        return [evaluate_at(cursor, watch) for cursor in calls.at_call_ends(self._cursor)]

    def add_watch(self, expression: str) -> None:
        """Keep an expression in `watches`, which the page shows and `save` stores."""
        self.watches.append(Expression(expression).text)

    @moves
    def find_origin(self, name: str) -> Stop:
        """Go to the node that first made the NaN in a tensor, or its Inf if it has no NaN."""
        self.tensor(name)
        cursor = self._cursor.seeing(name)
        origin = find_origin(cursor.run, *cursor.run.resolve(cursor.call, name, cursor.position))
        self._cursor, cursor.position = cursor, origin.position
        return self._settle(replace(cursor.stop_after(), note=origin.note))

    @property
    def breakpoints(self) -> tuple[Breakpoint, ...]:
        return tuple(trigger.breakpoint for trigger in self._triggers)

    def add_breakpoint(
        self,
        node: str | None = None,
        *,
        op: str | None = None,
        pattern: str | None = None,
        iteration: int | None = None,
        when: Condition | None = None,
        first_nonfinite: bool = False,
        call: int | None = None,
        token: int | str | None = None,
    ) -> Breakpoint:
        """Stop where all that is given holds: before the node, or after it if values are tested.

        `when` is an expression, or a function of each tensor that a node makes.
        """
        breakpoint = Breakpoint(
            node, op, pattern, iteration, when, first_nonfinite, True, call, token
        )
        self._triggers = [*self._triggers, Trigger(self.model, breakpoint)]
        if breakpoint.problem and type(self._host) is Host:  # a page lists the problem itself
            warnings.warn(_never_stops(breakpoint), stacklevel=2)
        return breakpoint

    def remove_breakpoint(self, breakpoint: Breakpoint) -> None:
        breakpoint.enabled = False
        self._triggers = [each for each in self._triggers if each.breakpoint is not breakpoint]

    @property
    def edits(self) -> tuple[Edit, ...]:
        return self._cursor.main.run.scenario.edits

    @moves
    def edit(self, name: str, value: object, index: object = None) -> Stop:
        """Replace a tensor, or the slice of it at `index`, and go to just after its producer.

        `value` is an array, a number, a `pathlib.Path`, or an expression of the old value `x`,
        which is worked out again whenever what it reads changes.
        `index` is a NumPy index such as `np.s_[0, :4]`, or the same as text.
        """
        cursor = self._cursor.seeing(name)
        if cursor.outer:
            raise Error(f"The inside of {cursor.run.root.name} is read-only. Step out to edit.")
        self.model.check_unchanged()
        # The cure for a shape mismatch is another shape.
        failed = self.stop.node if self.stop.reason == "error" else None
        reshape = failed is not None and any(name.endswith(each) for each in failed.reads)
        with self.model.ledger.open():
            edit = make_edit(cursor, name, value, None if index is None else spelt(index), reshape)
            return self._go_on_with(with_edit(cursor.run, edit), edit)

    @moves
    def undo(self, edit: Edit | None = None) -> Stop:
        """Take back an edit, by default the last, and go to just after its tensor's producer."""
        found = [each for each in self.edits if edit is None or key_of(each) is key_of(edit)]
        if not found:
            raise Error("There is no such edit to undo.")
        rest = [each for each in self.edits if each is not found[-1]]
        return self._go_on_with(rerun(self._cursor.main.run, rest), found[-1])

    @reads
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the inputs, breakpoints, watches, edits and position to one file."""
        with self.model.ledger.open():
            persistence.save(
                path, self._feed, self._cursor, self.stop, self.breakpoints, self.watches
            )

    @staticmethod
    def open(
        path: str | os.PathLike[str],
        model: ModelSource | None = None,
        *,
        memory: str | int | None = None,
        keep_edits: bool = False,
    ) -> Session:
        """Reopen a saved session at its stop.

        `model` is for one that has moved or changed. A changed one starts over with the work that
        still applies, and its edits too if `keep_edits` is set. `stop.note` says what was left out.
        """
        with saved.explaining_damage(path):
            state = saved.read(path)
            opened, is_same = persistence.saved_model(state, Path(path), model)
            feed, policy, lost = persistence.saved_settings(state, opened)
            settings = {name: state[name] for name in ("seed", "max_iterations")}
            session = Session(opened, feed, precision=policy, memory=memory, **settings)
            session._triggers, unfit = persistence.triggers_on(opened, state["breakpoints"])
            session.watches = [str(text) for text in state["watches"]]
            if is_same:
                place = persistence.saved_place(state, session._cursor.run, session.breakpoints)
                session._cursor, session.stop = place
                return session
            edits = persistence.saved_edits(state)
            if keep_edits:
                lost += session._take_edits(edits, is_same_run=False)
            elif edits:
                lost.append("The edits were left out. To keep them, pass keep_edits=True.")
            session.stop.note = " ".join([*lost, *unfit])
            return session

    def _take_edits(self, edits: Sequence[Edit], is_same_run: bool) -> list[str]:
        with self.model.ledger.open():
            run, lost = carried(edits, self._cursor.run, is_same_run)
        self._cursor = Cursor(run)
        return lost

    def _go_on_with(self, run: Run, changed: Edit) -> Stop:
        """Take the run that an edit or its undoing has led to, and go to just after that."""
        differing = set(run.scenario.edits) ^ set(self.edits)
        tick = self._cursor.main.run.history.first_from(min(each.order for each in differing))
        self._cursor = cursor = Cursor(run, min(tick, len(run.history)))
        for breakpoint in self.breakpoints:
            breakpoint.hit_ticks = {each for each in breakpoint.hit_ticks if each <= tick}
        try:
            cursor.position = run.extend_to(changed.order)
        except NodeError as error:
            cursor.position = len(run.history)
            return self._settle(cursor.failure(error))
        return self._settle(cursor.stop_after())

    def _to_call(self, number: int, motion: Motion) -> Stop:
        script_for(self.model, "Going to a call")
        calls.check_number(number)
        self._leave_side_views()
        cursor, run = self._cursor, self._cursor.run
        if not any(each.breakpoint.enabled for each in motion.triggers):
            cursor.position = call_end(run, number)
            if number < calls_begun(run) and calls.ends_call(run, cursor.position - 1, number):
                return self._settle(cursor.stop_after())
        motion.arrived = lambda tick: calls.ends_call(run, tick, number)
        return self._forward(motion)

    def _step_to_depth(self, depth: int) -> Stop:
        """Run until a node completes at most so deep. Leaving a side view runs its real node."""
        cursor = self._cursor
        if cursor.outer and (depth < cursor.run.root.depth or cursor.run.is_end(cursor.position)):
            self._cursor = cursor.outer
            return self.step()
        history, depth = cursor.run.history, max(depth, cursor.floor)
        motion = self._motion(lambda tick: history.calls[tick].depth <= depth)
        motion.deeper_than = depth
        return self._forward(motion)

    def _motion(self, arrived: Callable[[int], bool] | None = None) -> Motion:
        self._pause_asked = False
        self._progress_due = monotonic() + PROGRESS_SECONDS
        triggers = () if self._cursor.outer else self._triggers
        at_breakpoint = self.stop.before and self.stop.reason in ("breakpoint", "error")
        return Motion(self._is_paused, triggers, arrived, at_breakpoint=at_breakpoint)

    def _is_paused(self) -> bool:
        if monotonic() > self._progress_due:
            self._host.between_nodes()
            self._progress_due = monotonic() + PROGRESS_SECONDS
        return self._pause_asked

    def _forward(self, motion: Motion) -> Stop:
        self.model.check_unchanged()
        try:
            stop = self._cursor.forward(motion)
            if stop.reason == "end":
                stop.note = " ".join(
                    _never_stops(x) for x in self.breakpoints if x.enabled and x.problem
                )
            return self._settle(stop)
        except BaseException:  # Ctrl-C, or the user's own condition raising
            self._settle(self._cursor.stop_after("paused"))
            raise

    def _leave_side_views(self) -> None:
        if self._cursor.outer:
            self._cursor = self._cursor.main
            upcoming = self._cursor.stop("breakpoint", self._cursor.upcoming, before=True)
            self._settle(upcoming)  # the user has been inside that node, so don't stop before it

    def _settle(self, stop: Stop) -> Stop:
        self.stop = stop
        return stop


def _never_stops(breakpoint: Breakpoint) -> str:
    return f"The breakpoint '{breakpoint}' can never stop the run. {breakpoint.problem}"


class SessionHandle:
    """What a host, such as the page or a comparison, may do with a session beyond its commands.

    It is apart from Session because every name there is public, and must work for ever.
    """

    def __init__(self, session: Session) -> None:
        self.session = session

    @staticmethod
    def start(
        model: Model, scenario: Scenario, inputs: Feed | None = None, memory: int | None = None
    ) -> SessionHandle:
        """Start a session on a scenario, with its edits and precision."""
        session = Session(model, inputs or dict(scenario.inputs))
        session._cursor = Cursor(Run(model, scenario, memory_budget(memory)))
        return SessionHandle(session)

    @property
    def cursor(self) -> Cursor:
        return self.session._cursor

    @property
    def run(self) -> Run:
        """The model's own run, even while the cursor is in a side view."""
        return self.cursor.main.run

    @property
    def feed(self) -> Feed:
        """The inputs, with the notes on where they came from."""
        return self.session._feed

    def attach(self, host: Host) -> None:
        """Let a host decide when the session's methods run."""
        self.session._host = host

    def detach(self) -> None:
        self.attach(Host())

    def snapshot(self) -> SessionHandle:
        """Start a session on the same scenario, which the next edit to this one won't reach."""
        return self.start(self.run.model, self.run.scenario, self.feed, self.run.store.budget)

    def hand_over(self, new: Session) -> list[str]:
        """Give a new session the edits, breakpoints and watches that apply to it.

        Returns a note on each that doesn't, but for a `Check`, which ends with what it was about.
        This session is left as it is.
        """
        old = self.session
        is_same_run = new.model is old.model and new._feed is old._feed
        kept = [x for x in old.breakpoints if is_same_run or not isinstance(x.when, Check)]
        new._triggers, unfit = persistence.triggers_on(new.model, map(persistence.parts_of, kept))
        new.watches = list(old.watches)
        return [*new._take_edits(old.edits, is_same_run), *unfit]
