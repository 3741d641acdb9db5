"""Recognises the models that generate text together: a decoder, its later twin and an encoder."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import permutations
from typing import Any

from onnxstep.errors import Error
from onnxstep.model import MAIN, Model, parts_of
from onnxstep.programs import Calls, calls_of, program_of

USUAL_TOKENS = 32
PARTS = {"with_past": "the later tokens", "encoder": "encoding"}


def generation_of(models: Sequence[Model], like: Model) -> Model | None:
    """Return the generation in which each of several models has a part, if there is one."""
    for main, *others in permutations(models) if 1 < len(models) <= len(PARTS) + 1 else ():
        for names in permutations(PARTS, len(others)):
            parts: dict[str, Any] = dict(zip(names, others, strict=True))
            if all(_could_be(name, part, main) for name, part in parts.items()):
                with suppress(Error):
                    return program_of(main, Calls(calls_of(like).generate or USUAL_TOKENS, **parts))
    return None


def with_part(program: Model, name: str, part: Model) -> Model:
    changes: dict[str, Any] = {name: part}
    return program_of(parts_of(program)[MAIN], replace(calls_of(program), **changes))


def part_notes(program: Model) -> list[str]:
    others = ((name, part) for name, part in parts_of(program).items() if name != MAIN)
    return [f"{part.name} is for {PARTS[name]}." for name, part in others]


def _could_be(name: str, part: Model, main: Model) -> bool:
    """The engine takes any pair that fits, but a quantised copy is no part of its original."""
    ours, theirs = main.graph.required_inputs, part.graph.required_inputs
    if name == "with_past":
        return len(theirs) > len(ours)
    is_read = any("encoder" in each or each in part.graph.outputs for each in ours)
    return is_read and not any("encoder" in each for each in theirs)
