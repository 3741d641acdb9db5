"""Breakpoints. One on a place stops before its node; one on values stops after it."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial

import numpy as np

from onnxstep.debug.expressions import Expression, Subject
from onnxstep.debug.reachability import StaticCondition, has_no_loop, is_nowhere, no_such_op
from onnxstep.errors import Error, suggestion
from onnxstep.execution.address import Address, Call, Location, graphs, locate_node
from onnxstep.execution.run import Run
from onnxstep.model.bodies import bodies_of
from onnxstep.model.graph import Model
from onnxstep.model.program import Driver, body_prefix
from onnxstep.programs.progress import choice_in, generation_for, script_for
from onnxstep.tensors.statistics import peak
from onnxstep.tensors.values import Tensor, Value, tensors_in


@dataclass(frozen=True)
class Check:
    """A named test of the node that a tick ran. It is about one model on one set of inputs."""

    name: str
    holds: Callable[[Run, int], bool]

    def __str__(self) -> str:
        return self.name


Condition = str | Callable[[Tensor], object] | Check


@dataclass(eq=False)
class Breakpoint:
    """Stops where all of its parts hold."""

    node: str | None = None
    op: str | None = None
    pattern: str | None = None
    iteration: int | None = None
    when: Condition | None = None
    first_nonfinite: bool = False
    enabled: bool = True
    call: int | None = None  # of a run of many calls
    token: int | str | None = None  # that the call chooses
    problem: str | None = field(default=None, init=False)  # why it can't stop, if it can't
    hit_ticks: set[int] = field(default_factory=set, init=False, repr=False)

    @property
    def hits(self) -> int:
        """How many different places it has stopped at."""
        return len(self.hit_ticks)

    def __str__(self) -> str:
        when = "a Python function" if callable(self.when) else self.when and str(self.when)
        parts = [
            self.node,
            self.op and f"every {self.op}",
            self.pattern,
            self.iteration is not None and f"iteration {self.iteration}",
            self.call is not None and f"call {self.call}",
            self.token is not None and f"token {self.token!r}",
            when,
            self.first_nonfinite and "First NaN or Inf",
        ]
        return ", ".join(part for part in parts if part)


class Trigger:
    """A breakpoint, checked against a model and made ready to test."""

    def __init__(self, model: Model, breakpoint: Breakpoint) -> None:
        self.breakpoint = breakpoint
        when = breakpoint.when
        self._token = _token_id(model, breakpoint)
        self._tests_values = when is not None or breakpoint.first_nonfinite
        self.after = self._tests_values or self._token is not None
        self._expression = Expression(when) if isinstance(when, str) else None
        self._iteration = breakpoint.iteration
        self.location = self._locate(model, breakpoint.node) if breakpoint.node else None
        self._loop = self.location if self._iteration is not None else None
        if self._loop and not bodies_of(model, self._loop.graph.by_name[self._loop.name]):
            self._loop = None  # a node in a loop, then, and not the loop itself
        _check(model, breakpoint)
        breakpoint.problem = self._why_never(model)

    def _why_never(self, model: Model) -> str | None:
        breakpoint, expression = self.breakpoint, self._expression
        pattern, mentioned = breakpoint.pattern, f"{self._iteration} {breakpoint}"
        condition = StaticCondition(model, expression) if expression else None

        def may_stop(address: Address) -> bool:
            return self.is_at(address) and (condition is None or condition.may_hold(address))

        if not is_nowhere(model, mentioned, may_stop):
            return None
        if breakpoint.op is not None and (problem := no_such_op(model, breakpoint.op)):
            return problem
        if pattern is not None and is_nowhere(model, pattern, partial(_fits, pattern)):
            names = (node.name for _, graph in graphs(model) for node in graph.steps)
            return f"No node's name matches '{pattern}'.{suggestion(pattern, names)}"
        if self._iteration is not None and has_no_loop(model):
            return "The model has no loop."
        return (condition.problem if condition else None) or "No node of the model meets all of it."

    def _locate(self, model: Model, text: str) -> Location:
        match = re.fullmatch(r"(.+)\[(\d{1,18})\]", text)
        if match and text not in model.graph.by_name:
            text, self._iteration = match[1], int(match[2])
        location = locate_node(model, text)
        node = location.graph.by_name[location.name]
        if isinstance(node, Driver):  # the user's own node stands for it
            number, self._iteration = self._iteration, None
            part = node.part_at(number or 0)
            first = node.subgraphs[part].steps[0].name
            location = locate_node(model, body_prefix(node, part, number) + first)
        if location.graph.by_name[location.name].is_constant:
            raise Error(
                f"'{text}' is a Constant: a value, not a step. Break on a node that reads it."
            )
        return location

    def is_at(self, address: Address) -> bool:
        call, node = address
        breakpoint = self.breakpoint
        if breakpoint.call is not None and call.number != breakpoint.call:
            return False
        if breakpoint.op is not None and node.op != breakpoint.op:
            return False
        if breakpoint.pattern is not None and not _fits(breakpoint.pattern, address):
            return False
        if self._loop is not None:
            return any(self._is_iteration(each) for each in call.outwards()) and self._leads(
                address
            )
        if self._iteration is not None and call.innermost_iteration != self._iteration:
            return False
        return self._leads(address) if self.location is None else self._names(address)

    def _is_iteration(self, call: Call) -> bool:
        caller = call.caller if call.iteration == self._iteration else None
        return caller is not None and self._names(caller)

    def _leads(self, address: Address) -> bool:
        """One on an iteration or a call alone stops at its first node; on a token, at its last."""
        breakpoint, (call, node) = self.breakpoint, address
        if self._tests_values or breakpoint.op or breakpoint.pattern:
            return True
        if self._iteration is None:
            return call.is_model and node is call.graph.steps[-1 if self.after else 0]
        is_own = self._is_iteration(call) if self._loop else call.iteration is not None
        return is_own and node is call.graph.steps[0]

    def _names(self, address: Address) -> bool:
        location = self.location
        if location is None or address.node.name != location.name:
            return False
        # A bare name of an inner node stands for it in every branch and call.
        is_bare = location.hops and self.breakpoint.node == location.name
        return address.call.depth > 0 if is_bare else location.covers(address.call)

    def holds(self, run: Run, tick: int, address: Address) -> bool:
        """Test the values that a node has just made."""
        if self._token is not None:
            number = address.call.number
            choice = None if number is None else choice_in(run, number)
            if choice is None or self._token not in choice.tokens:
                return False
        if self.breakpoint.first_nonfinite and not _makes_nonfinite(run, tick, address):
            return False
        when = self.breakpoint.when
        if when is None:
            return True
        if isinstance(when, Check):
            return when.holds(run, tick)
        named = zip(address.node.outputs, run.made(tick), strict=True)
        outputs = [(name, value) for name, value in named if name]
        if callable(when):
            return any(np.any(np.asarray(when(x))) for _, v in outputs for x in tensors_in(v))
        return any(self._test(_subject(run, tick + 1, address, *output)) for output in outputs)

    def _test(self, about: Subject) -> bool:
        assert self._expression is not None
        try:
            return self._expression.holds(about)
        except Error as error:
            # Stop and say so, rather than run past what the user was waiting for.
            self.breakpoint.problem, self.breakpoint.enabled = str(error), False
            return True


def _subject(run: Run, position: int, address: Address, name: str, value: Value) -> Subject:
    lookup = partial(run.read, address.call, position=position)
    iteration = address.call.innermost_iteration
    return Subject(value=value, name=name, node=address.node, iteration=iteration, lookup=lookup)


def _fits(pattern: str, address: Address) -> bool:
    """Without a wildcard, a pattern matches anywhere in the name. Brackets are only brackets."""
    glob = pattern.replace("[", "[[]") if {"*", "?"} & set(pattern) else None
    texts = (address.node.name, str(address))
    return any(fnmatchcase(text, glob) if glob else pattern in text for text in texts)


def _makes_nonfinite(run: Run, tick: int, address: Address) -> bool:
    """Say whether a node made a NaN or an Inf that no node before it handed over."""
    made = run.peak(tick)
    call, node = address
    if math.isfinite(made) or run.history.first_tick(tick) != tick:
        return False
    given = peak([run.value(call, name) for name in node.reads if _is_computed(run, call, name)])
    return math.isfinite(given) or (math.isnan(made) and not math.isnan(given))


def _is_computed(run: Run, call: Call, name: str) -> bool:
    holder = run.holder(call, name)
    if holder is None:
        return False
    return name in holder.graph.producers or (holder.depth > 0 and name in holder.graph.inputs)


def _token_id(model: Model, breakpoint: Breakpoint) -> int | None:
    if breakpoint.token is None:
        return None
    return generation_for(model, "A breakpoint on a token").vocabulary.token(breakpoint.token)


def _check(model: Model, breakpoint: Breakpoint) -> None:
    if not str(breakpoint):
        raise Error(
            "A breakpoint needs a node, an operator, a pattern, an iteration or a condition."
        )
    if not callable(breakpoint.when) and not isinstance(breakpoint.when, str | Check | None):
        raise Error('A condition is a text such as "has_nan", or a function of a tensor.')
    if breakpoint.iteration is not None and breakpoint.iteration < 0:
        raise Error("Iterations are numbered from 0.")
    if breakpoint.call is not None:
        script_for(model, "A breakpoint on a call")
        if not isinstance(breakpoint.call, int) or breakpoint.call < 0:
            raise Error("Calls are numbered from 0.")
