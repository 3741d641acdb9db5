"""Runs our program with one culprit computed as the other side computes it, in every call."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from onnxstep.comparison.diagnosis import Diagnosis
from onnxstep.comparison.pairing import in_type_of
from onnxstep.comparison.tolerance import Grade
from onnxstep.execution.failures import NodeError
from onnxstep.execution.machine import Machine
from onnxstep.execution.scenario import Scenario
from onnxstep.experiments.regions import Region
from onnxstep.model.graph import Model
from onnxstep.programs.walking import Made, walk_calls
from onnxstep.tensors.values import Tensor, Value


class NoTransplantError(Exception):
    """The other side's nodes can't be run on our values."""


class Graft(NamedTuple):
    """A culprit's nodes in one of our models, with the comparison that found them."""

    part: str
    region: Region
    found: Diagnosis

    @staticmethod
    def of(part: str, tensors: Sequence[str], found: Diagnosis) -> "Graft":
        return Graft(part, found.pairing.region(*tensors), found)

    def theirs(self, values: Mapping[str, Value]) -> Mapping[str, Value]:
        made = None
        with suppress(KeyError, NodeError):  # it reads a tensor that this call doesn't make
            made = self.found.pairing.source.transplant(self.region, values.__getitem__)
        if not made or made.keys() != set(self.region.outputs):
            raise NoTransplantError
        return made

    def is_wrong(self, values: Mapping[str, Value]) -> bool:
        pairing, grades = self.found.pairing, self.found.errors.grades
        return not all(
            pairing.tolerance.allows(values[name], value, None, grades.get(name, Grade()))
            for name, value in self.theirs(values).items()
        )


# Given a graft and the call's tensors once its own are made, returns any to go on with instead.
Visit = Callable[[Graft, int | None, Mapping[str, Value]], Mapping[str, Value]]


def walk_grafts(
    program: Model,
    scenario: Scenario,
    tokens: Sequence[Tensor] | None,
    grafts: Sequence[Graft],
    visit: Visit,
) -> tuple[Machine, Iterator[Made]]:
    machine, values = Machine(program, scenario), dict[str, Value]()
    wanted = {name for each in grafts for name in (*each.region.reads, *each.region.outputs)}
    ends: dict[tuple[str, str], list[Graft]] = {}
    for graft in grafts:
        ends.setdefault((graft.part, graft.region.outputs[0]), []).append(graft)
    top, skipped = machine.call, 0

    def advance() -> None:
        nonlocal top, skipped
        machine.advance()
        call = machine.call
        if machine.entered and call.is_model:
            top, skipped = call, len(call.prefix())
            values.clear()
            values.update(zip(call.graph.inputs, machine.made, strict=True))
        elif call.depth and not machine.entered:
            prefix, names = call.prefix()[skipped:], machine.step.node.outputs
            made = zip(names, machine.made, strict=True)
            values.update((prefix + n, x) for n, x in made if prefix + n in wanted)
            for graft in (x for name in names for x in ends.get((top.name, prefix + name), ())):
                for address, value in visit(graft, top.iteration, values).items():
                    if (name := address.removeprefix(prefix)) in machine.frame.values:
                        machine.frame.values[name] = in_type_of(values[address], value)

    return machine, walk_calls(machine, advance=advance, tokens=tokens)


def with_theirs(
    graft: Graft, number: int | None, values: Mapping[str, Value]
) -> Mapping[str, Value]:
    return graft.theirs(values)
