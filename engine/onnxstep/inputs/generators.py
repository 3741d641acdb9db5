"""Seeded values for inputs that were not given."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from onnxstep.errors import InputError, KernelError
from onnxstep.inputs.roles import Purpose, Role
from onnxstep.inputs.sizing import PICTURE_SIDE, SAMPLES, Sizing
from onnxstep.model.graph import ValueType
from onnxstep.tensors import dtypes, memory
from onnxstep.tensors.values import DType, Shape, Tensor, Value

GENERATORS = {
    "auto": "Values that suit the input's use in the graph",
    "normal": "Random, with mean 0 and standard deviation 1",
    "uniform": "Random from 0 to 1, or any integer that the input can use",
    "zeros": "All 0",
    "ones": "All 1",
    "range": "0, 1, 2 and so on",
}

SEQUENCE_ITEMS = 2
UNKNOWN_TABLE = 32  # ids stay below this where the size of their table can't be found
_WORDS = ["the", "quick", "brown", "fox", "jumps", "over", "a", "lazy", "dog"]


class Recipe(NamedTuple):
    """How to fill a tensor. `draw` gives anything that broadcasts to the shape."""

    text: str
    draw: Callable[[np.random.Generator, Shape], npt.ArrayLike]


def choose_recipe(generator: str, purpose: Purpose, sizing: Sizing) -> Recipe:
    if generator not in GENERATORS:
        raise InputError(f"'{generator}' is not a generator. Use one of {', '.join(GENERATORS)}.")
    if purpose.dtype == dtypes.STRING:
        return _choices(purpose.vocabulary(str) or _WORDS, "words")
    if generator == "auto":
        return _by_role(purpose, sizing) or _by_type(purpose)
    if generator == "uniform" and not dtypes.is_float(purpose.dtype):
        return _ids(purpose) if purpose.table_size else _any_integers(purpose.dtype)
    return {
        "normal": _normal(1),
        "uniform": _uniform(0, 1),
        "zeros": constant(0),
        "ones": constant(1),
        "range": Recipe("0, 1, 2...", lambda _, shape: np.arange(math.prod(shape)).reshape(shape)),
    }[generator]


def constant(value: float | str) -> Recipe:
    text = "zeros" if value == 0 else "ones" if value == 1 else f"all {value}"
    return Recipe(text, lambda *_: value)


def generate(
    declared: ValueType, purpose: Purpose, shape: Shape, recipe: Recipe, rng: np.random.Generator
) -> Value:
    """Return a value of any kind, whose tensors have this shape and follow this recipe."""
    if declared.element is None:
        return _tensor(purpose, shape, recipe, rng)
    inner = declared.element
    if declared.kind == "optional":
        return generate(inner, purpose, shape, recipe, rng)
    if declared.kind == "sequence":
        return [generate(inner, purpose, shape, recipe, rng) for _ in range(SEQUENCE_ITEMS)]
    has_words = declared.dtype == dtypes.STRING
    keys = purpose.vocabulary(str if has_words else int) or (_WORDS[:3] if has_words else range(3))
    return {
        key: generate(inner, purpose, shape if inner.shape else (), recipe, rng) for key in keys
    }


def _tensor(purpose: Purpose, shape: Shape, recipe: Recipe, rng: np.random.Generator) -> Tensor:
    dtype = purpose.dtype
    try:
        memory.check_fits(shape, np.complex128)  # the draw and its converted copy
        drawn = np.asarray(recipe.draw(rng, shape))
        if dtypes.is_integer(dtype) and drawn.dtype.kind == "f":
            drawn = np.rint(drawn).clip(*dtypes.limits(dtype))
        result = np.empty(shape, dtype)
        with np.errstate(all="ignore"):
            result[...] = drawn.astype(dtype)
    except (KernelError, MemoryError, ValueError):
        raise InputError(
            f"Input '{purpose.name}' can't be generated: {ValueType('tensor', dtype, shape)} is "
            "too large for the free memory. Choose smaller sizes with --dim."
        ) from None
    result.setflags(write=False)
    return result


def _by_role(purpose: Purpose, sizing: Sizing) -> Recipe | None:
    total = sizing.past + sizing.sequence
    constants = {
        **dict.fromkeys((Role.MASK, Role.ONE), 1),
        **dict.fromkeys((Role.BIAS_MASK, Role.SEGMENTS, Role.ZERO), 0),
        Role.COUNT: 4,
        Role.FRACTION: 0.5,
        Role.PAST_LENGTH: sizing.past,
        Role.TOTAL_LENGTH: total,
        Role.LAST_POSITION: total - 1,
        Role.PICTURE_SIZE: PICTURE_SIDE,
        Role.SAMPLE_RATE: SAMPLES,
    }
    is_float = dtypes.is_float(purpose.dtype)
    match purpose.role:
        case role if role in constants:
            return constant(constants[role])
        case Role.IDS | Role.INDEX:
            return _ids(purpose)
        case Role.POSITIONS | Role.AXES:
            return _counting(sizing.past if purpose.role == Role.POSITIONS else 0, purpose)
        case Role.LENGTH:
            return constant(sizing.length_for(purpose.name))
        case Role.SHAPE:
            return Recipe("a flat shape", lambda _, shape: np.where(_places(shape), 1, -1))
        case Role.CACHE:
            return _normal(1) if sizing.past and is_float else constant(0)
        case Role.SOUND | Role.STYLE if is_float:
            return _normal(0.1)
        case Role.POSITIVE:
            return _uniform(1, 2) if is_float else _integers(1, 2)
    return None


def _by_type(purpose: Purpose) -> Recipe:
    dtype = purpose.dtype
    if dtypes.is_float(dtype) or dtype.kind == "c":
        is_unsigned = dtype.kind != "c" and dtypes.limits(dtype)[0] > 0
        return _uniform(1, 2) if is_unsigned else _normal(1)
    if known := purpose.vocabulary(int):
        return _choices(known, "categories")
    if purpose.tensor.shape in ((), (1,)):
        return constant(1)
    return _any_integers(dtype)


def _ids(purpose: Purpose) -> Recipe:
    rows = purpose.table_size
    if rows is None:
        return _integers(1, UNKNOWN_TABLE - 1) if purpose.role == Role.IDS else constant(0)
    if dtypes.is_integer(purpose.dtype):
        rows = min(rows, int(dtypes.limits(purpose.dtype)[1]) + 1)
    # Row 0 is usually padding, and the last rows are often unused or taken by an offset.
    return _integers(1, rows * 9 // 10) if rows > UNKNOWN_TABLE else _integers(0, rows - 1)


def _counting(start: int, purpose: Purpose) -> Recipe:
    rows = purpose.table_size or 1 << 62
    return Recipe(f"counting from {start}", lambda _, shape: (start + _places(shape)) % rows)


def _places(shape: Shape) -> Tensor:
    return np.arange(shape[-1]) if shape else np.array(0)


def _normal(spread: float) -> Recipe:
    text = "random normal" + ("" if spread == 1 else f" × {spread}")
    return Recipe(text, lambda rng, shape: rng.standard_normal(shape, np.float32) * spread)


def _uniform(low: float, high: float) -> Recipe:
    return Recipe(f"random from {low} to {high}", lambda rng, shape: rng.uniform(low, high, shape))


def _integers(low: int, high: int) -> Recipe:
    text = f"random from {low:,} to {high:,}"
    return Recipe(text, lambda rng, shape: rng.integers(low, high, shape, endpoint=True))


def _any_integers(dtype: DType) -> Recipe:
    """Bytes are pixels or quantised values and use their whole range. Wider ones stay small."""
    if dtypes.is_integer(dtype) and dtype.itemsize == 1:
        return _integers(*map(int, dtypes.limits(dtype)))
    return _integers(0, 1 if dtype.kind == "b" else 9)


def _choices(known: list[Value], noun: str) -> Recipe:
    return Recipe(f"random {noun}", lambda rng, shape: rng.choice(np.array(known, object), shape))
