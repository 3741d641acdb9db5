"""How a module's arguments are made of an exported model's inputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxstep.comparison.pytorch.recording import parameter_names, parameters_of, to_numpy
from onnxstep.errors import InputError
from onnxstep.inputs.resolve import InputSource
from onnxstep.model.graph import Graph
from onnxstep.tensors import dtypes
from onnxstep.tensors.values import Value
from onnxstep.wording import counted, listed


@dataclass
class _Slot:
    """Stands for one of the model's inputs among the arguments."""

    name: str = ""
    given: Any = None


@dataclass(frozen=True)
class Caller:
    module: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]

    def arguments(self, inputs: Mapping[str, Value]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        def filled(slot: Any) -> Any:
            if not isinstance(slot, _Slot):
                return slot
            return self._tensor(inputs[slot.name], slot.given) if slot.name else slot.given

        return tuple(_mapped(filled, self.args)), _mapped(filled, self.kwargs)

    def _tensor(self, value: Value, given: Any) -> Any:
        import torch

        if isinstance(value, list):
            return [self._tensor(each, None) for each in value]
        if isinstance(given, int | float):
            return type(given)(value.item())
        tensor = torch.from_numpy(np.array(dtypes.widen(value)))
        if isinstance(given, torch.Tensor):
            return tensor.to(given)
        like = next((x for x in self.module.parameters() if x.is_floating_point()), tensor)
        return tensor.to(like if tensor.is_floating_point() else like.device)


def caller_for(module: Any, graph: Graph, given: Any) -> tuple[Caller, InputSource]:
    """`given` are the module's own arguments, or inputs as for any other comparison."""
    import torch

    names, parameters = graph.required_inputs, [each.name for each in parameters_of(module)]
    given = (given,) if isinstance(given, torch.Tensor | np.ndarray) else given
    is_keywords = isinstance(given, Mapping) and not given.keys() <= set(graph.inputs)
    is_positional = isinstance(given, tuple | list) and any(map(_is_tensor, _leaves(given)))
    if not is_keywords and not is_positional:
        slots = {name: _Slot(name) for name in names}
        takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters_of(module)[:1])
        by_name = takes_any or set(parameters).issuperset(names)
        caller = Caller(module, (), slots) if by_name else Caller(module, [*slots.values()], {})
        return caller, _mapped(_plain, given) if isinstance(given, Mapping) else given
    slotted = _mapped(lambda x: _Slot("", x) if _is_tensor(x) or _is_number(x) else x, given)
    if is_positional:
        caller = Caller(module, slotted, {})
        named = dict(zip(parameter_names(module, len(given)), slotted, strict=True))
    else:
        caller = Caller(module, (), slotted)
        named = {name: slotted[name] for name in (*parameters, *slotted) if name in slotted}
    return caller, {slot.name: _plain(slot.given) for slot in _assigned(named, names)}


def _assigned(arguments: Mapping[str, Any], inputs: Sequence[str]) -> list[_Slot]:
    """By name, and the rest in order. An exporter drops what is unused, and most numbers."""
    for name, slot in arguments.items():
        if isinstance(slot, _Slot) and name in inputs:
            slot.name = name
    slots = [each for each in _leaves(arguments) if isinstance(each, _Slot)]
    missing = [name for name in inputs if all(each.name != name for each in slots)]
    spare = [each for each in slots if not each.name]
    if len(spare) != len(missing):
        spare = [each for each in spare if _is_tensor(each.given)]
    if missing and len(spare) != len(missing):
        raise InputError(
            f"The model needs {listed(missing)}, but the module's arguments have "
            f"{counted(len(spare), 'tensor')} for that. Give a dict by the model's names."
        )
    for name, slot in zip(missing, spare, strict=False):
        slot.name = name
    return [each for each in slots if each.name]


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _mapped(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_mapped(function, item) for item in value]
        return getattr(type(value), "_make", type(value))(items)
    return function(value)


def _leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    _mapped(found.append, value)
    return found


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "shape")


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def _plain(value: Any) -> Any:
    return to_numpy(value) if hasattr(value, "detach") else value
