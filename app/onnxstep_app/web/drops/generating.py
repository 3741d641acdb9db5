"""Recognises the models that generate text together: a decoder, its later twin and an encoder."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import permutations
from typing import Any

from onnxstep.errors import Error
from onnxstep.model import MAIN, Model, parts_of
from onnxstep.programs import Calls, Generation, calls_of, program_of, script_of

USUAL_TOKENS = 32
PARTS = {"with_past": "the later tokens", "encoder": "encoding"}


def generation_of(models: Sequence[Model], like: Model) -> Model | None:
    """Return the generation in which each of several models has a part, if there is one."""
    for main, *others in permutations(models) if 1 < len(models) <= len(PARTS) + 1 else ():
        for names in permutations(PARTS, len(others)):
            parts: dict[str, Any] = dict(zip(names, others, strict=True))
            calls = Calls(calls_of(like).generate or USUAL_TOKENS, **parts)
            with suppress(Error):
                if _needs_its_parts(program := program_of(main, calls)):
                    return program
    return None


def with_part(program: Model, name: str, part: Model) -> Model:
    changes: dict[str, Any] = {name: part}
    return program_of(parts_of(program)[MAIN], replace(calls_of(program), **changes))


def part_notes(program: Model) -> list[str]:
    others = ((name, part) for name, part in parts_of(program).items() if name != MAIN)
    return [f"{part.name} is for {PARTS[name]}." for name, part in others]


def _needs_its_parts(program: Model) -> bool:
    """The engine takes any models that fit, but a second export is no part of the first."""
    parts, script = parts_of(program), script_of(program)
    if "with_past" in parts and isinstance(script, Generation) and script.own_pairs:
        return False
    if (encoder := parts.get("encoder")) is None:
        return True
    ours, theirs = parts[MAIN].graph.required_inputs, encoder.graph.required_inputs
    is_read = any("encoder" in each or each in encoder.graph.outputs for each in ours)
    return is_read and not any("encoder" in each for each in theirs)
